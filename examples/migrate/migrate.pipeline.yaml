# Each file gets an agent and a worktree of its own. Their changes are merged, and then tested.
id: migrate
schemas:
  File: {type: object, required: [path], properties: {path: {type: string}}}
stages:
  - id: list
    entry: true
    run: |
      "$SFG_PYTHON" - > "$SFG_OUTPUT" <<'END'
      import json, os, subprocess

      pattern = json.load(open(os.environ["SFG_INPUT"]))["task"]["input"]["pattern"]
      found = subprocess.run(["git", "grep", "-lzF", "-e", pattern, "src"], stdout=subprocess.PIPE)
      if found.returncode > 1:  # 1 only means that nothing matches.
          raise SystemExit(found.returncode)
      files = [{"path": path} for path in found.stdout.decode().split("\0")[:-1]]
      print(json.dumps({"summary": f"{len(files)} files to migrate", "payload": {"files": files}}))
      END
    io:
      input: {schema: {required: [pattern], properties: {pattern: {type: string}}}}
      output: {schema: {properties: {files: {type: array, items: {$ref: "#/schemas/File"}}}}}
    clone_cap: 200
    clone_mode: parallel
    allow_empty: true
    route: [{to: each}]

  # If some fail, `sfg retry RUN --failed` does only those again.
  - id: each
    system_prompt: Make the change that the goal describes in your one file, and touch no other.
    writes: [src/]
    io: {input: {schema: {$ref: "#/schemas/File"}}}
    route: [{to: test}]

  - id: test
    run: make test
