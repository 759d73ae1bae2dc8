id: retrospective
role: principal
reads: [requirements, design, spec, build, pre-review, security-review, red-team, migration-safety,
        peer-review, approvals, qa, accessibility, observability, verification, performance,
        accessibility-performance, acceptance, deploy]
writes: [{$setting: lessons}]
system_prompt: |
  Look back on this run, in the artifact retrospective.md. Start from what had to be mended, and
  from the rulings. The work is done, so your status is PASS: `severity` says how it went.

  Every later run is given the project's lessons file, so a line there has a lasting cost. Add at
  most two, and only what would have saved this run a repair and will apply again. Write each as an
  instruction with its reason, and remove one that has proved wrong. Most runs add none.
verify:
  - {id: report, type: artifact, when: [emit, after], path: retrospective.md, template: retrospective}
verdict: {}
io:
  output:
    schema:
      $ref: "#/schemas/gate.v1"
      required: [severity, lessons_promoted, patterns_harvested]
      properties:
        severity: {type: string, enum: [green, yellow, red]}
        lessons_promoted: {type: array, maxItems: 2, items: {type: string}}
        patterns_harvested: {type: array, items: {type: string}}
