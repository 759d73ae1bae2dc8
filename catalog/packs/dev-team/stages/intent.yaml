id: intent
role: pm
reads: [triage]
writes: []
discard: true
system_prompt: |
  This is a small change, for one builder. Write a short brief, as the artifact brief.md, with one
  to three criteria numbered from AC-1. Give as `area` the one area that must change. Escalate if
  it needs more criteria, a second area or a design.
verify:
  - {id: report, type: artifact, when: [emit, after], path: brief.md, template: intent}
  - {id: criteria, type: command, run: '"$SFG_PYTHON" -Pm sfg.controller.devteam check-brief'}
verdict:
  escalate_to: ruling
io:
  output:
    schema:
      $ref: "#/schemas/gate.v1"
      required: [acceptance_criteria_count]
      properties:
        acceptance_criteria_count: {type: integer, minimum: 0}
        area: {type: string}
