id: fix-issue
pipeline: fix-issue
kind: event
enabled: true
event:
  source: github.issues
  match: {label: sfg}
  config: {repo: team/project}
request: {deliver: pull-request, budget_usd: 5}
