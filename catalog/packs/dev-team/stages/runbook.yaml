id: runbook
role: platform
reads: [triage, requirements, intent, design, clarification, build, pre-review, migration-safety,
        qa]
writes: []
discard: true
system_prompt: |
  Write how to tell that this change is healthy and how to undo it, as the artifact runbook.md.
  The `triage` envelope names the deploy adapter. Nothing rolls back by itself, so a person will
  follow your steps under pressure.
verify:
  - {id: report, type: artifact, when: [emit, after], path: runbook.md, template: runbook}
verdict:
  repair: build
  max_repairs: {$setting: max_repairs}
  escalate_to: ruling
io:
  output:
    schema:
      $ref: "#/schemas/gate.v1"
      required: [docs_surface_affected, cost_delta_multiplier, release_note]
      properties:
        docs_surface_affected: {type: boolean, examples: [false], description: "Users will notice it."}
        cost_delta_multiplier: {type: number, minimum: 0, description: "Running cost, new over old."}
        release_note: {type: string, description: "One sentence, for the project's users."}
