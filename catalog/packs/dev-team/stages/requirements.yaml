id: requirements
role: pm
reads: [triage]
writes: []
discard: true
system_prompt: |
  Turn the goal into a brief, as the artifact brief.md. Number its criteria AC-1, AC-2 and so on:
  each becomes one scenario and one test. Most changes need fewer than eight.

  List in `active_areas` the areas that must change. Builders are started only for those.
verify:
  - {id: report, type: artifact, when: [emit, after], path: brief.md, template: brief}
  - {id: criteria, type: command, run: '"$SFG_PYTHON" -Pm sfg.controller.devteam check-brief'}
verdict:
  escalate_to: ruling
io:
  output:
    schema:
      $ref: "#/schemas/gate.v1"
      required: [acceptance_criteria_count, out_of_scope_items, active_areas]
      properties:
        acceptance_criteria_count: {type: integer, minimum: 0}
        out_of_scope_items: {type: array, items: {type: string}}
        active_areas: {type: array, items: {type: string}}
