# It needs a grant of its own. It stops at the first step that fails, and never rolls back.
id: deploy
run: '"$SFG_PYTHON" -Pm sfg.controller.devteam deploy'
reads: [triage, deploy-plan]
discard: true
consequential: true
secrets: {$setting: deploy.secrets}
sandbox: {$setting: deploy.sandbox}
timeout_ms: 28800000  # Each step has `deploy.timeout_s`.
verdict: {}
io: {output: {schema: {$ref: "#/schemas/gate.v1"}}}
