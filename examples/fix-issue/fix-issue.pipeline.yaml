id: fix-issue
stages:
  # The controller runs the checks, so the new test is known to fail before the fix and pass after.
  - id: reproduce
    entry: true
    system_prompt: |
      Add one test that fails because of the reported problem, in the style of the tests around it.
      Do not fix the problem. If you cannot reproduce it, report a failure and say what you tried.
    writes: [tests/]
    replay_safe: false
    verify: [{id: fails, type: command, run: "! make test"}]
    on_verify_fail: {mode: repair, retry_safety: idempotent, max_attempts: 2}
    route: [{to: fix}]

  - id: fix
    system_prompt: |
      Make the new test pass with the smallest change that removes the cause.
      In your summary, say what the cause was.
    writes: [src/]
    verify: [{id: tests, type: command, run: make test}]
    on_verify_fail: {mode: repair, retry_safety: idempotent, max_attempts: 3, counts: round}
    route: [{to: sign-off}]

  # A rejection sends the work back, with your note.
  - id: sign-off
    ask: Open a pull request with this fix?
    route:
      - {type: loop, to: fix, max_replays: 2, on_max_replays: wait_for_human, replay_session: resume}
