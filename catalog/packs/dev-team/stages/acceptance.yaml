id: acceptance
role: pm
reads: [triage, requirements, intent, clarification, build, pre-review, qa, runbook]
writes: []
discard: true
system_prompt: |
  Decide whether this is what was asked for. The `readiness` envelope says why that could not be
  settled without you. Hold the test report to the brief, or to the goal if there is none. If users
  will notice the change and no docs tell of it, that is a blocker, unless you give a
  `docs_skipped_reason`. Set `deploy_requested` to false if it is right but must not ship yet.
verdict:
  repair: build
  max_repairs: {$setting: max_repairs}
  escalate_to: ruling
  pass_if: {field: pm_signoff, op: eq, value: true}
io:
  output:
    schema:
      $ref: "#/schemas/gate.v1"
      required: [pm_signoff, deploy_requested]
      properties:
        pm_signoff: {type: boolean}
        deploy_requested: {type: boolean}
        docs_skipped_reason: {type: string}
