id: qa
role: qa
reads: [triage, requirements, intent, design, clarification, spec, build, pre-review]
writes: {$setting: test_paths}
system_prompt: |
  Give each criterion of the brief a test of its own, following spec.feature if there is one. A
  builder's test will do if it really checks the criterion. With no brief, test the goal, and leave
  `criterion_to_test` empty. Run the test and lint commands. Report in the artifact test-report.md.
verify:
  - {id: report, type: artifact, when: [emit, after], path: test-report.md, template: test-report}
  - {id: claims, type: command, run: '"$SFG_PYTHON" -Pm sfg.controller.devteam check-qa'}
verdict:
  repair: build
  max_repairs: {$setting: max_repairs}
  escalate_to: ruling
  pass_if:
    all:
      - {field: all_acceptance_criteria_met, op: eq, value: true}
      - {field: tests_failed, op: eq, value: 0}
io:
  output:
    schema:
      $ref: "#/schemas/gate.v1"
      required: [all_acceptance_criteria_met, tests_total, tests_failed, criterion_to_test]
      properties:
        all_acceptance_criteria_met: {type: boolean}
        tests_total: {type: integer, minimum: 0, examples: [0]}
        tests_failed: {type: integer, minimum: 0, examples: [0]}
        criterion_to_test:
          type: array
          items:
            type: object
            required: [criterion, file, test]
            properties:
              criterion: {type: string, description: Such as AC-1.}
              file: {type: string, description: From the project's root.}
              test: {type: string, description: Its name as it stands in that file.}
