# A first pipeline: two stages side by side, and a third that joins them.
# Put your own linter and tests in their place.
id: hello
stages:
  - id: files
    entry: true
    run: echo "$(git ls-files | wc -l | tr -d ' ') files are tracked"
    route: [{to: report}]

  - id: history
    entry: true
    run: git log -1 --no-show-signature --format='The last commit is %h, %s'
    route: [{to: report}]

  # $SFG_INPUT holds the task and both parents' envelopes. Read the artifact with:
  #   sfg show RUN report input.json
  - id: report
    run: |
      cp "$SFG_INPUT" "$SFG_ARTIFACTS/input.json"
      echo "Saved what the other stages said"

  # An agent stage has a prompt in place of a command. To try one, uncomment this, and give
  # `report` the line `route: [{to: review}]`.
  # - id: review
  #   system_prompt: Read the project, and write review.md with the three things you would fix.
