id: verification
role: verifier
reads: [triage, requirements, intent, design, clarification, pre-review, qa, spec, red-team]
writes: {$setting: test_paths}
system_prompt: |
  Check the change beyond its tests, and report in the artifact verification.md. For each method
  that you used, give a command that repeats it from the project's root and exits with 0 if it
  holds. The controller runs them again.
verify:
  - {id: report, type: artifact, when: [emit, after], path: verification.md, template: verification}
  - {id: claims, type: command, run: '"$SFG_PYTHON" -Pm sfg.controller.devteam check-methods'}
verdict:
  repair: build
  max_repairs: {$setting: max_repairs}
  escalate_to: ruling
io:
  output:
    schema:
      $ref: "#/schemas/gate.v1"
      required: [methods_attempted, methods_skipped]
      properties:
        methods_attempted:
          type: array
          items:
            type: object
            required: [method, command]
            properties:
              method: {type: string, enum: [property, mutation, formal]}
              command: {type: string}
        methods_skipped: {type: array, items: {type: string}}
