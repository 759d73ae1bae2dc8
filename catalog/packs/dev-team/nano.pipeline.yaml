id: dev-team/nano
description: A mechanical change in one area. Nothing is deployed.
settings:
  track: {stoplist: true, approvals: 1, solo: true}
stages:
  - {uses: stages/triage.yaml, entry: true, route: [{to: build}]}
  - {uses: stages/build.yaml, route: [{to: pre-review}]}
  - {uses: stages/pre-review.yaml, route: [{to: peer-review}]}
  - {uses: stages/peer-review.yaml, route: [{to: approvals}]}
  - {uses: stages/approvals.yaml, route: [{to: qa}]}
  - {uses: stages/qa.yaml}
  - {uses: stages/ruling.yaml, on_call: true}
