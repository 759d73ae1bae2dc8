# Skips the clarification when nothing is open.
id: questions
run: '"$SFG_PYTHON" -Pm sfg.controller.devteam questions'
discard: true
skips: true
verdict: {}
io: {output: {schema: {$ref: "#/schemas/gate.v1"}}}
