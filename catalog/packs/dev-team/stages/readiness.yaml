# Puts a tenfold running cost to a person. Skips the PM's acceptance where no judgment is left: each
# criterion has its own passing test, and what users will notice has docs.
id: readiness
run: '"$SFG_PYTHON" -Pm sfg.controller.devteam readiness'
reads: [triage, requirements, intent, clarification, pre-review, qa]
discard: true
skips: true
verdict: {}
io: {output: {schema: {$ref: "#/schemas/gate.v1"}}}
