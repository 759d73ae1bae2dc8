# The dev team. A file of your project's at packs/dev-team/PATH takes the place of the one here.

notes: [packs/dev-team/team.md, {$setting: lessons}]

# What running the tests leaves behind, in a project whose .gitignore lacks it.
ignore: ["**/__pycache__/", "**/node_modules/", "**/*.egg-info/", "**/.coverage", "**/.DS_Store"]

on_verify_fail:
  mode: repair
  retry_safety: idempotent
  max_attempts: {$setting: max_attempts}
  counts: round
  recipes: true

# Within a version, fields are only added. No agent's gate depends on its host or its model.
schemas:
  blocker.v1:
    type: [object, string]
    minLength: 1
    required: [text]
    properties:
      text: {type: string, minLength: 1, description: "What is wrong, and how to see it."}
      file:
        type: string
        pattern: "^([^/:][^:]*)?$"
        description: The file that must change, from the project's root, with no line number.
      workstream: {type: string, description: "The area that must mend it, if no file tells."}
      kind: {type: string, description: "A slug for the sort of fault, such as off-by-one."}
      needs_person: {type: boolean, description: No change to the project can clear it.}

  gate.v1:
    title: dev-team/gate.v1
    type: object
    required: [status, blockers, warnings]
    properties:
      status: {type: string, enum: [PASS, WARN, FAIL, ESCALATE]}
      blockers: {type: array, items: {$ref: "#/schemas/blocker.v1"}, examples: [[]]}
      warnings: {type: array, items: {type: string}, examples: [[]]}
      escalation_reason: {type: string, description: "With ESCALATE: why you cannot settle it."}
      decision_needed: {type: string, description: "With ESCALATE: the one question."}
      options: {type: array, items: {type: string}}
      veto: {type: boolean, examples: [false], description: "Only if your role has one."}

  ruling.v1:
    title: dev-team/ruling.v1
    type: object
    additionalProperties: false
    properties:
      decision: {type: string, description: "What is to be done, and the evidence for it."}
      class:
        type: string
        pattern: "^[a-z][a-z0-9-]*$"
        description: One of the classes in your instructions, or else unclassified.
      fixes: {type: array, items: {$ref: "#/schemas/blocker.v1"}, examples: [[]]}
      cannot_decide: {type: string, enum: [authority, information, value]}
      question: {type: string, description: "With cannot_decide: what to ask a person."}

# What `packs.dev-team` in sfg.yaml may hold.
settings:
  additionalProperties: false
  properties:
    areas:
      type: object
      minProperties: 1
      default: {app: {paths: [.], role: backend}}
      additionalProperties:
        type: object
        required: [paths]
        additionalProperties: false
        properties:
          paths: {type: array, minItems: 1, items: {type: string}}
          role: {type: string}
    solo_area: {type: string}
    test_paths:
      type: array
      minItems: 1
      items: {type: string}
      default:
        - "**/test/"
        - "**/tests/"
        - "**/__tests__/"
        - spec/
        - "**/e2e/"
        - "**/test_*.py"
        - "**/*_test.*"
        - "**/*.test.*"
        - "**/*_spec.rb"
        - "**/*.spec.?s"
        - "**/*.spec.?sx"
    test: &command
      type: [string, boolean]
      minLength: 1
      not: {const: true}
      x-message: it must be a command, or false for none
    lint: *command
    audit: {type: array, items: {type: string}, default: []}
    denied_licenses: {type: array, items: {type: string}, default: [GPL]}
    adrs: {type: string, default: docs/adr}
    lessons: {type: string, default: docs/lessons-learned.md}

    reviewers:
      type: array
      minItems: 1
      uniqueItems: true
      items: {type: string}
      default: [correctness, maintainability]
    review_fanout: {type: array, default: []}

    max_repairs: {type: integer, minimum: 0, maximum: 100, default: 2}
    max_attempts: {type: integer, minimum: 1, maximum: 100, default: 3}
    right_sizing: {type: boolean, default: true}
    skip_stages:
      type: array
      default: []
      items:
        enum: [clarification, spec, red-team, accessibility, observability, verification,
               performance, accessibility-performance, deploy, retrospective]
    force_stages:
      type: array
      default: []
      items:
        enum: [clarification, security-review, migration-safety, accessibility, observability,
               verification, performance, accessibility-performance, acceptance]

    deploy:
      type: object
      default: {}
      additionalProperties: false
      properties:
        adapter: {enum: [local, docker-compose, kubernetes, terraform, custom], default: local}
        environment: {type: string, default: default}
        smoke_commands: {type: array, items: {type: string}, default: []}
        timeout_s: {type: integer, minimum: 1, maximum: 7200, default: 600}
        secrets: {type: array, items: {type: string}, default: []}
        sandbox: {type: [string, "null"], enum: [auto, required, "off", null], default: null}
        docker-compose:
          type: object
          default: {}
          additionalProperties: false
          properties:
            project_name: {type: string}
            compose_file: {type: string}
            build_no_cache: {type: boolean, default: false}
        kubernetes:
          type: object
          default: {}
          additionalProperties: false
          properties:
            context: {type: string}
            namespace: {type: string}
            strategy: {enum: [manifests, helm], default: manifests}
            manifests_dir: {type: string, default: k8s}
            chart_dir: {type: string, default: chart}
            release: {type: string, default: app}
            values_files: {type: array, items: {type: string}, default: []}
        terraform:
          type: object
          default: {}
          additionalProperties: false
          properties:
            program: {type: string, default: terraform}
            working_dir: {type: string, default: .}
            workspace: {type: string}
            var_files: {type: array, items: {type: string}, default: []}
            auto_approve: {type: boolean, default: false}
        custom:
          type: object
          default: {}
          additionalProperties: false
          properties:
            script: {type: string}
            args: {type: array, items: {type: string}, default: []}
      # What would otherwise come to light only at the end of a run.
      allOf:
        - if: {properties: {adapter: {enum: [docker-compose, kubernetes, terraform]}}}
          then:
            not: {properties: {sandbox: {const: null}}}
            x-message: "this adapter needs `sandbox: off` to see your logins, or `sandbox: auto`"
        - if: {properties: {adapter: {const: docker-compose}}}
          then:
            properties:
              docker-compose:
                required: [project_name]
                x-message: it needs the `project_name` that `docker compose ls` shows
        - if: {properties: {adapter: {const: kubernetes}}}
          then:
            properties:
              kubernetes:
                required: [context]
                x-message: it needs a `context`, so that no deploy goes to whichever is current
        - if: {properties: {adapter: {const: custom}}}
          then:
            properties:
              custom: {required: [script], x-message: it needs the `script` to run}
