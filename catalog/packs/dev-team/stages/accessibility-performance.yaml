id: accessibility-performance
role: qa
reads: [triage, requirements, intent, design, clarification, pre-review, qa]
discard: true
system_prompt: |
  Make two short audits, where they apply, and report in the artifact audit.md. Check a changed
  interface against WCAG 2.2 AA: a critical or serious violation is a blocker. Measure speed and
  size against the budgets that the brief or the project sets, and invent none.
verify:
  - {id: report, type: artifact, when: [emit, after], path: audit.md, template: audit}
verdict:
  repair: build
  max_repairs: {$setting: max_repairs}
  escalate_to: ruling
  pass_if:
    all:
      - {field: serious_violations, op: eq, value: 0}
      - {field: budget_exceeded, op: eq, value: false}
io:
  output:
    schema:
      $ref: "#/schemas/gate.v1"
      required: [checks_performed, serious_violations, budget_exceeded]
      properties:
        checks_performed: {type: array, items: {type: string}}
        serious_violations: {type: integer, minimum: 0, examples: [0]}
        budget_exceeded: {type: boolean, examples: [false]}
