id: accessibility
role: qa
reads: [triage, requirements, intent, design, clarification, pre-review, qa]
discard: true
system_prompt: |
  Check the changed interface against WCAG 2.2 AA: names and labels, keyboard use, focus, contrast
  and error messages. Use axe if the project has it, and else read the markup. A critical or
  serious violation is a blocker. Report in the artifact accessibility.md.
verify:
  - {id: report, type: artifact, when: [emit, after], path: accessibility.md, template: audit}
verdict:
  repair: build
  max_repairs: {$setting: max_repairs}
  escalate_to: ruling
  pass_if: {field: serious_violations, op: eq, value: 0}
io:
  output:
    schema:
      $ref: "#/schemas/gate.v1"
      required: [audit_method, wcag_level, components_audited, serious_violations]
      properties:
        audit_method: {type: string}
        wcag_level: {type: string, enum: [AA, A, AAA]}
        components_audited: {type: array, items: {type: string}}
        serious_violations: {type: integer, minimum: 0, examples: [0]}
