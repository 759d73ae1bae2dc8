id: design
role: principal
reads: [triage]
writes: [{$setting: adrs}]
templates: [adr]
system_prompt: |
  Design the change that the brief asks for, as the artifact design.md. The builders work at the
  same time and cannot talk, so fix every interface between areas exactly, and give each file to
  one area. One line is enough under a heading that does not apply.

  Write an ADR into the project only for a decision that is costly to reverse. Count in
  `open_questions_count` what the PM must answer before anyone builds.
verify:
  - {id: report, type: artifact, when: [emit, after], path: design.md, template: design}
verdict: {}
io:
  output:
    schema:
      $ref: "#/schemas/gate.v1"
      required: [active_areas, adr_count, open_questions_count]
      properties:
        active_areas: {type: array, items: {type: string}, description: "The areas that must change."}
        adr_count: {type: integer, minimum: 0, examples: [0]}
        open_questions_count: {type: integer, minimum: 0, examples: [0]}
