# For Terraform: the plan that a person approves, as the artifact plan.txt.
id: deploy-plan
run: '"$SFG_PYTHON" -Pm sfg.controller.devteam deploy-plan'
discard: true
skips: true
secrets: {$setting: deploy.secrets}
sandbox: {$setting: deploy.sandbox}
timeout_ms: 28800000  # Each step has `deploy.timeout_s`.
verdict: {}
io: {output: {schema: {$ref: "#/schemas/gate.v1"}}}
