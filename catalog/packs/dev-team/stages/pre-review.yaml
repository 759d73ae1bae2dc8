# On the merged code: the worst of the builders' gates, lint, tests, audits, licences, ADR rules and
# the stoplist. The real diff then decides which reviews and audits are needed.
id: pre-review
run: '"$SFG_PYTHON" -Pm sfg.controller.devteam pre-review'
reads: [triage, requirements, intent, design, clarification]
discard: true
skips: true
verdict:
  repair: build
  max_repairs: {$setting: max_repairs}
  escalate_to: ruling
io: {output: {schema: {$ref: "#/schemas/gate.v1"}}}
