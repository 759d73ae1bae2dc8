id: dev-team/loop
description: Day-to-day work in one area, tested before it is reviewed. Nothing is deployed.
settings:
  track: {stoplist: true, approvals: 1, solo: true}
stages:
  - {uses: stages/triage.yaml, entry: true, route: [{to: intent}]}
  - {uses: stages/intent.yaml, route: [{to: scope}]}
  - {uses: stages/scope.yaml, route: [{to: build}]}
  - {uses: stages/build.yaml, route: [{to: pre-review}]}
  - {uses: stages/pre-review.yaml, route: [{to: qa}]}
  - {uses: stages/qa.yaml, route: [{to: peer-review}]}
  - {uses: stages/peer-review.yaml, route: [{to: approvals}]}
  - {uses: stages/approvals.yaml}
  - {uses: stages/ruling.yaml, on_call: true}
