id: dev-team/config-only
description: A change of settings, with no peer review.
settings:
  track: {stoplist: true, approvals: 0}
stages:
  - {uses: stages/triage.yaml, entry: true, route: [{to: build}]}
  - {uses: stages/build.yaml, route: [{to: pre-review}]}
  - {uses: stages/pre-review.yaml, route: [{to: security-review}, {to: migration-safety}]}
  - {uses: stages/security-review.yaml, route: [{to: qa}]}
  - {uses: stages/migration-safety.yaml, route: [{to: qa}]}
  - {uses: stages/qa.yaml, route: [{to: runbook}]}
  - {uses: stages/runbook.yaml, route: [{to: readiness}]}
  - {uses: stages/readiness.yaml, route: [{to: acceptance}]}
  - {uses: stages/acceptance.yaml, route: [{to: sign-off}]}
  - {uses: stages/sign-off.yaml, route: [{to: deploy-plan}]}
  - {uses: stages/deploy-plan.yaml, replay_safe: false, route: [{to: plan-approval}]}
  - {uses: stages/plan-approval.yaml, route: [{to: deploy}]}
  - {uses: stages/deploy.yaml, replay_safe: false}
  - {uses: stages/ruling.yaml, on_call: true}
