id: dev-team/hotfix
description: "An urgent fix: no planning, and every review."
settings:
  track: {stoplist: false, approvals: 2}
stages:
  - {uses: stages/triage.yaml, entry: true, route: [{to: build}]}
  - {uses: stages/build.yaml, route: [{to: pre-review}]}
  - uses: stages/pre-review.yaml
    route: [{to: security-review}, {to: red-team}, {to: migration-safety}]
  - {uses: stages/security-review.yaml, route: [{to: peer-review}]}
  - {uses: stages/red-team.yaml, route: [{to: peer-review}]}
  - {uses: stages/migration-safety.yaml, route: [{to: peer-review}]}
  - {uses: stages/peer-review.yaml, route: [{to: approvals}]}
  - {uses: stages/approvals.yaml, route: [{to: qa}]}
  - {uses: stages/qa.yaml, route: [{to: accessibility}, {to: observability}, {to: performance}]}
  - {uses: stages/accessibility.yaml, route: [{to: runbook}]}
  - {uses: stages/observability.yaml, route: [{to: runbook}]}
  - {uses: stages/performance.yaml, route: [{to: runbook}]}
  - {uses: stages/runbook.yaml, route: [{to: readiness}]}
  - {uses: stages/readiness.yaml, route: [{to: acceptance}]}
  - {uses: stages/acceptance.yaml, route: [{to: sign-off}]}
  - {uses: stages/sign-off.yaml, route: [{to: deploy-plan}]}
  - {uses: stages/deploy-plan.yaml, replay_safe: false, route: [{to: plan-approval}]}
  - {uses: stages/plan-approval.yaml, route: [{to: deploy}]}
  - {uses: stages/deploy.yaml, replay_safe: false, route: [{to: retrospective}]}
  - {uses: stages/retrospective.yaml}
  - {uses: stages/ruling.yaml, on_call: true}
