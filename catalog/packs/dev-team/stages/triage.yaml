# Before any model call: the stoplist, the settings, and whether the tests and the linter can run.
id: triage
run: '"$SFG_PYTHON" -Pm sfg.controller.devteam triage'
discard: true
skips: true
verdict: {}
io:
  input:
    schema:
      type: object
      properties:
        force: {type: boolean, description: Go on although the stoplist matches.}
        area: {type: string, description: The one area that nano and loop build in.}
        deploy: {type: boolean, description: False signs off and ships nothing.}
  output: {schema: {$ref: "#/schemas/gate.v1"}}
