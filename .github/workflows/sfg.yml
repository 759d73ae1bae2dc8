name: sfg

on:
  push:
    branches: ["main"]
  pull_request:
  schedule:
    - cron: "23 * * * *"
  workflow_dispatch:
    inputs:
      backlog:
        description: If sfg's state is missing, what to do with older requests
        type: choice
        options: [ask, run, skip]
  issues:
    types: [opened, labeled]
  issue_comment:
    types: [created]
  pull_request_review:
    types: [submitted]
  pull_request_target:
    types: [edited, opened, reopened, synchronize]

permissions: {}

jobs:
  # Here the action is the pull request's own code, so this job must have no secret.
  check:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./
        with:
          task: check

  # The required check `sfg/verify`. Its workflow and its checkout are never the pull request's.
  verify:
    if: github.event_name == 'pull_request_target'
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: read
      pull-requests: read
      statuses: write
    steps:
      - uses: actions/checkout@v4
        with:
          ref: "main"
          persist-credentials: false
      - uses: ./
        with:
          task: verify
        env:
          SFG_RETIRED_SECRETS: ${{ secrets.SFG_RETIRED_SECRETS }}
          SFG_SIGNING_SECRET: ${{ secrets.SFG_SIGNING_SECRET }}

  # An event only wakes this job. It then does all that there is to do, from the watched branch.
  reconcile:
    if: >-
      github.event_name != 'pull_request'
      && github.event_name != 'pull_request_target'
      && (github.event_name != 'issue_comment' || contains(github.event.comment.body, '/sfg'))
      && (github.event_name != 'pull_request_review'
      || github.event.pull_request.head.repo.full_name == github.repository)
    runs-on: ubuntu-latest
    timeout-minutes: 180
    concurrency: sfg
    permissions:
      contents: write
      issues: write
      pull-requests: write
      statuses: write
    steps:
      - uses: actions/checkout@v4
        with:
          ref: "main"
          persist-credentials: false
      - id: sfg
        uses: ./
        with:
          minutes: 170
          extras: ""
          backlog: ${{ inputs.backlog }}
          verify: true
        env:
          SFG_RETIRED_SECRETS: ${{ secrets.SFG_RETIRED_SECRETS }}
          SFG_SIGNING_SECRET: ${{ secrets.SFG_SIGNING_SECRET }}
