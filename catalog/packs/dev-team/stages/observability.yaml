id: observability
role: platform
reads: [triage, requirements, intent, design, clarification, pre-review, qa]
discard: true
system_prompt: |
  Check that each metric, log and trace that the brief or the design promises is really given off,
  on failure too, and holds no secret or personal data. Run the code and look, where you can. A
  missing signal is a gap, and a blocker. Report in the artifact observability.md.
verify:
  - {id: report, type: artifact, when: [emit, after], path: observability.md, template: audit}
verdict:
  repair: build
  max_repairs: {$setting: max_repairs}
  escalate_to: ruling
  pass_if: {field: gap_count, op: eq, value: 0}
io:
  output:
    schema:
      $ref: "#/schemas/gate.v1"
      required: [signals, gap_count, verification_method]
      properties:
        signals:
          type: array
          items:
            type: object
            required: [name, kind, verified]
            properties:
              name: {type: string}
              kind: {type: string, enum: [metric, log, trace]}
              verified: {type: boolean}
        gap_count: {type: integer, minimum: 0, examples: [0]}
        verification_method: {type: string}
