id: security-review
role: security
reads: [triage, requirements, intent, design, clarification, build, pre-review]
writes: []
discard: true
system_prompt: |
  Review the change for threats, in the artifact security-review.md. The `pre-review` envelope has
  the command that shows the diff, and under `triggering_conditions` why you were called. Start
  there, and read all of it.
verify:
  - {id: report, type: artifact, when: [emit, after], path: security-review.md, template: review}
verdict:
  repair: build
  max_repairs: {$setting: max_repairs}
  escalate_to: ruling
  pass_if: {field: security_approved, op: eq, value: true}
io:
  output:
    schema:
      $ref: "#/schemas/gate.v1"
      required: [security_approved, veto]
      properties:
        security_approved: {type: boolean}
