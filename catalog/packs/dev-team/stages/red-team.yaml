id: red-team
role: red-team
reads: [triage, requirements, intent, design, clarification, build, pre-review]
discard: true
system_prompt: |
  Try to break the change, and report in the artifact red-team.md. The `pre-review` envelope has
  the command that shows the diff. What must be mended before peer review goes in `blockers`.
verify:
  - {id: report, type: artifact, when: [emit, after], path: red-team.md, template: red-team}
verdict:
  repair: build
  max_repairs: {$setting: max_repairs}
  escalate_to: ruling
  pass_if:
    all:
      - {field: severity_breakdown.critical, op: eq, value: 0}
      - {field: severity_breakdown.high, op: eq, value: 0}
io:
  output:
    schema:
      $ref: "#/schemas/gate.v1"
      required: [surfaces_walked, severity_breakdown, noted_for_followup]
      properties:
        surfaces_walked: {type: array, minItems: 1, items: {type: string}}
        severity_breakdown:
          type: object
          required: [critical, high, medium, low]
          properties:
            critical: &count {type: integer, minimum: 0, examples: [0]}
            high: *count
            medium: *count
            low: *count
        noted_for_followup: {type: array, items: {type: string}}
