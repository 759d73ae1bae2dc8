# On most nights no model is called. If nothing changed, no pull request is opened.
id: update-dependencies
stages:
  - id: update
    entry: true
    run: |
      make update    # Such as `uv lock --upgrade` or `npm update`.
      git diff --shortstat
    route: [{to: test}]

  - id: test
    run: |
      if make test > "$SFG_ARTIFACTS/tests.log" 2>&1
      then echo '{"summary": "The tests pass", "payload": {"broken": false}}'
      else echo '{"summary": "The tests fail", "payload": {"broken": true}}'
      fi > "$SFG_OUTPUT"
    io: {output: {schema: {required: [broken], properties: {broken: {type: boolean}}}}}
    # `sfg validate` warns that the run can end here. That is meant.
    route: [{to: adapt, if: {field: broken, op: eq, value: true}}]

  - id: adapt
    system_prompt: |
      The last commit updated the dependencies, and tests.log shows what that broke. Adapt the code
      to the new versions. Do not change what the tests expect.
    writes: [src/]
    verify: [{id: tests, type: command, run: make test}]
    on_verify_fail: {mode: repair, retry_safety: idempotent, max_attempts: 3}
