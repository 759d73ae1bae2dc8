# The first of the two stages that need a grant. This one records who accepted which commit.
id: sign-off
run: '"$SFG_PYTHON" -Pm sfg.controller.devteam sign-off'
discard: true
consequential: true
skips: true
verdict: {}
io: {output: {schema: {$ref: "#/schemas/gate.v1"}}}
