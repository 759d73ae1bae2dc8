id: nightly
pipeline: update-dependencies
kind: schedule
enabled: true
schedule: {cron: "0 3 * * *", timezone: UTC, overlap: skip}
request:
  task: {goal: Update the dependencies}
  deliver: pull-request
  budget_usd: 3
