id: migration-safety
role: migrations
reads: [triage, requirements, intent, design, clarification, build, pre-review]
writes: []
discard: true
system_prompt: |
  Judge whether the change is safe for existing data, in the artifact migration-safety.md. The
  `pre-review` envelope has the command that shows the diff, and under `triggering_conditions`
  why you were called. If no stored data changes after all, say so as the `rollback_plan`.
verify:
  - {id: report, type: artifact, when: [emit, after], path: migration-safety.md, template: migration}
verdict:
  repair: build
  max_repairs: {$setting: max_repairs}
  escalate_to: ruling
  pass_if:
    all:
      - {field: migration_approved, op: eq, value: true}
      - {field: rollback_plan, op: ne, value: ""}
      - any:
          - {field: breaking_change, op: eq, value: false}
          - {field: rollback_tested, op: eq, value: true}
      - any:
          - {field: backfill_required, op: eq, value: false}
          - {field: backfill_strategy, op: ne, value: ""}
io:
  output:
    schema:
      $ref: "#/schemas/gate.v1"
      required: [migration_files, breaking_change, backfill_required, backfill_strategy,
                 rollback_plan, rollback_tested, migration_approved, veto]
      properties:
        migration_files: {type: array, items: {type: string}}
        breaking_change: {type: boolean}
        backfill_required: {type: boolean}
        backfill_strategy: {type: string, description: "Empty if there is none."}
        rollback_plan: {type: string, description: "Empty if there is none."}
        rollback_tested: {type: boolean}
        migration_approved: {type: boolean}
