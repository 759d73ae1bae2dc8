id: review
pipeline: review
kind: event
enabled: true
event:
  source: github.pull_request
  match: {action: opened}
  config: {repo: team/project}
request: {deliver: comment, budget_usd: 2}
