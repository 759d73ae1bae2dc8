id: performance
role: qa
reads: [triage, requirements, intent, design, clarification, pre-review, qa]
discard: true
system_prompt: |
  Measure what the change does to page load, bundle size or response time, before and after, with
  the project's own tools. Hold it to the budget in the brief, the design or the project. Invent
  none: with no budget, give the figures, and a `skipped_reason` if nothing can be measured.
  Report in the artifact performance.md.
verify:
  - {id: report, type: artifact, when: [emit, after], path: performance.md, template: audit}
verdict:
  repair: build
  max_repairs: {$setting: max_repairs}
  escalate_to: ruling
  pass_if: {field: budget_exceeded, op: eq, value: false}
io:
  output:
    schema:
      $ref: "#/schemas/gate.v1"
      required: [checks_performed, budget_exceeded]
      properties:
        checks_performed: {type: array, items: {type: string}}
        budget_exceeded: {type: boolean, examples: [false]}
        skipped_reason: {type: string}
