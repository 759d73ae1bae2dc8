name: sfg
description: Run AI agent pipelines from git, with no server.

inputs:
  task:
    description: >-
      `reconcile` works on the runs. `check` validates and plans the checkout's catalog. `verify`
      sets the status `sfg/verify` on a pull request, from a checkout of the watched branch.
    default: reconcile
  token:
    description: For git and for GitHub's API. No stage is given it.
    default: ${{ github.token }}
  minutes:
    description: After this long, the runs are saved and released. Keep it below the job's limit.
    default: "170"
  extras:
    description: sfg's extras to install, such as `claude` or `claude,acp`.
    default: ""
  labels:
    description: This controller's labels, for `runs_on`.
    default: ""
  backlog:
    description: If the state is missing, whether to `run` or `skip` older requests, or to `ask`.
    default: ask
  verify:
    description: Whether `reconcile` also sets `sfg/verify` on the runs' open pull requests.
    default: "false"
  require-signed:
    description: Whether `sfg/verify` fails on a commit with no seal, even if the secret is not set.
    default: "false"

outputs:
  succeeded:
    description: The ids of the runs that succeeded in this job, as a JSON list.
    value: ${{ steps.sfg.outputs.succeeded }}
  failed:
    description: Those that failed or were rejected in it.
    value: ${{ steps.sfg.outputs.failed }}
  waiting:
    description: Those that wait for a person.
    value: ${{ steps.sfg.outputs.waiting }}
  unfinished:
    description: Those that a later job will carry on.
    value: ${{ steps.sfg.outputs.unfinished }}
  delivered:
    description: A JSON object with the address of each pull request or comment, by run.
    value: ${{ steps.sfg.outputs.delivered }}

# Inputs reach the scripts only as variables, never as text in them.
runs:
  using: composite
  steps:
    - id: install
      shell: bash
      env:
        EXTRAS: ${{ inputs.extras }}
        # The caller's `env` reaches every step, and only sfg has a use for these.
        SFG_SIGNING_SECRET: ""
        SFG_RETIRED_SECRETS: ""
      run: '"$GITHUB_ACTION_PATH/scripts/action-install"'
    - if: inputs.task == 'reconcile'
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action-sandbox"'
    - id: sfg
      shell: bash
      env:
        PROGRAM: ${{ steps.install.outputs.program }}
        TASK: ${{ inputs.task }}
        MINUTES: ${{ inputs.minutes }}
        BACKLOG: ${{ inputs.backlog }}
        VERIFY: ${{ inputs.verify }}
        REQUIRE_SIGNED: ${{ inputs.require-signed }}
        SFG_LABELS: ${{ inputs.labels }}
        SFG_PUSH_TOKEN: ${{ inputs.token }}
      # With `exec`, a cancelled job's signal reaches sfg, which then saves its runs.
      run: |
        options=(--minutes "$MINUTES")
        case "$BACKLOG" in "" | ask) ;; *) options+=(--backlog "$BACKLOG") ;; esac
        case "$VERIFY" in "" | false) ;; *) options+=(--verify) ;; esac
        case "$REQUIRE_SIGNED" in "" | false) ;; *) options+=(--require-signed) ;; esac
        exec "$PROGRAM" action "$TASK" "${options[@]}"
