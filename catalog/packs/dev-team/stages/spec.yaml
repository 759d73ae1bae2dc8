id: spec
role: pm
reads: [requirements, design, clarification]
writes: []
discard: true
system_prompt: |
  Write the brief's criteria in Gherkin, as the artifact spec.feature: exactly one scenario for
  each, with its tag, such as @AC-1, on the line above. Use real values, so that a test can be
  written from it without a question. Add no behaviour that the brief lacks.
verify:
  - {id: report, type: artifact, when: [emit, after], path: spec.feature}
  - {id: scenarios, type: command, run: '"$SFG_PYTHON" -Pm sfg.controller.devteam check-spec'}
verdict:
  escalate_to: ruling
io: {output: {schema: {$ref: "#/schemas/gate.v1"}}}
