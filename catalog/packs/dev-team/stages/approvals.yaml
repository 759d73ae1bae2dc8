# Counts each area's approvals from the reviewers' own gates. Too few run only the review again, and
# an area's second rejection goes to the Principal.
id: approvals
run: '"$SFG_PYTHON" -Pm sfg.controller.devteam approvals'
reads: [pre-review]
discard: true
verdict:
  repair: [build, peer-review]
  max_repairs: {$setting: max_repairs}
  escalate_to: ruling
io: {output: {schema: {$ref: "#/schemas/gate.v1"}}}
