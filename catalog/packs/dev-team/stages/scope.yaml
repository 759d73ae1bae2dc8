# Before the build: the stoplist again, now on the brief, and which areas need a builder.
id: scope
run: '"$SFG_PYTHON" -Pm sfg.controller.devteam scope'
reads: [triage, requirements, intent, design, clarification]
discard: true
skips: true
verdict: {}
io: {output: {schema: {$ref: "#/schemas/gate.v1"}}}
