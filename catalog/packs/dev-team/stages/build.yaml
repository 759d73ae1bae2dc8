id: build
reads: [triage, requirements, intent, design, clarification, spec]
workstreams: {$setting: areas}
writes: {$setting: test_paths}
system_prompt: |
  Build your area's share of the change, from the brief and the design if there are any, and else
  from the goal. Other areas are being built beside you, and are merged with yours afterwards. If
  yours needs no change, make none and say so. Tests are open to every builder, so touch only
  those of your area. Update the docs that your change makes wrong, where you may.

  Run the test and lint commands, and report what they did in `tests_passed` and `lint_passed`. If
  one can pass only once another area's work is merged, report false, with a WARN that says why.
  If another area must change and nobody has planned that, give a FAIL with a blocker on its file.
  If you were sent blockers, mend their cause and nothing else. Describe your work in the artifact
  pr-summary.md.
verify:
  - {id: report, type: artifact, when: [emit, after], path: pr-summary.md, template: pr-summary}
  - {id: claims, type: command, run: '"$SFG_PYTHON" -Pm sfg.controller.devteam check-build'}
io:
  output:
    schema:
      $ref: "#/schemas/gate.v1"
      required: [tests_passed, lint_passed]
      properties:
        tests_passed: {type: boolean}
        lint_passed: {type: boolean}
        this_attempt_differs_by: {type: string, description: "Required in a repair."}
