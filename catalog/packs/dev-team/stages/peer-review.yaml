id: peer-review
role: reviewer
reads: [triage, requirements, intent, design, clarification, build, pre-review, qa]
workstreams: {$setting: reviewers}
hosts: {$setting: review_fanout}
writes: []
discard: true
system_prompt: |
  Review each area under `changed` in the `pre-review` envelope, which also has the command that
  shows the diff. Write the artifact review.md. Put every such area in `approved` or in
  `changes_requested`. Requesting changes is a FAIL, with a blocker for each change.
verify:
  - {id: report, type: artifact, when: [emit, after], path: review.md, template: review}
io:
  output:
    schema:
      $ref: "#/schemas/gate.v1"
      required: [approved, changes_requested]
      properties:
        approved: {type: array, items: {type: string}}
        changes_requested: {type: array, items: {type: string}, examples: [[]]}
