id: clarification
role: pm
reads: [requirements, design]
writes: []
discard: true
templates: [brief]
system_prompt: |
  Answer every open question in the brief and the design, in the artifact clarification.md.
  Escalate one that you cannot answer. If an answer changes the criteria, set `scope_changed`
  and write the whole of brief.md again, keeping the numbers of those that stay.
verify:
  - {id: report, type: artifact, when: [emit, after], path: clarification.md, template: clarification}
  - {id: criteria, type: command, run: '"$SFG_PYTHON" -Pm sfg.controller.devteam check-brief'}
verdict:
  escalate_to: ruling
  pass_if: {field: open_questions_count, op: eq, value: 0}
io:
  output:
    schema:
      $ref: "#/schemas/gate.v1"
      required: [open_questions_count, answered_questions_count, scope_changed]
      properties:
        open_questions_count: {type: integer, minimum: 0, examples: [0]}
        answered_questions_count: {type: integer, minimum: 0, examples: [0]}
        scope_changed: {type: boolean, examples: [false]}
