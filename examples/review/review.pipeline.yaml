# No stage may change a file or have a secret. On the builtin host and in the sandbox, this can
# therefore also review a fork's code.
id: review
schemas:
  Findings:
    type: object
    required: [findings]
    properties:
      findings:
        type: array
        items:
          type: object
          required: [file, problem]
          properties: {file: {type: string}, line: {type: integer}, problem: {type: string}}
stages:
  # In Actions, give the checkout `fetch-depth: 0`, so that the common ancestor is there.
  - id: changes
    entry: true
    run: |
      git diff origin/main...HEAD > "$SFG_ARTIFACTS/changes.diff"
      git diff origin/main...HEAD --shortstat
    writes: []
    route: [{to: correctness}, {to: security}, {to: tests}]

  - &reviewer
    id: correctness
    system_prompt: |
      Read changes.diff and the code around it. List the inputs for which the change does the wrong
      thing. Report only what you can point to; an empty list is a good answer.
    writes: []
    io: {output: {schema: {$ref: "#/schemas/Findings"}}}
    route: [{to: sum-up}]

  - <<: *reviewer
    id: security
    system_prompt: |
      Read changes.diff. Follow each value that comes from outside to where it is used, and list
      where it is trusted too far, or where a secret can get out. An empty list is a good answer.

  - <<: *reviewer
    id: tests
    system_prompt: |
      Read changes.diff and the tests. List the changed behaviour that could break with no test
      failing. An empty list is a good answer.

  - id: sum-up
    system_prompt: |
      Check each reviewer's finding against the code, and drop those that are wrong or repeated.
      Your summary is posted on the pull request: list the rest, worst first, with file and line.
    writes: []
