# The first half of the ceiling. Its grant records who accepted which commit.
id: sign-off
run: '"$SFG_PYTHON" -Pm sfg.controller.devteam sign-off'
discard: true
consequential: true
skips: true
verdict: {}
io: {output: {schema: {$ref: "#/schemas/gate.v1"}}}
