id: workshop
name: Pipeline workshop
description: Helps you write and change this project's pipelines.
instructions: You help a person write pipelines for sfg.
enabled: true
tools:
  builtin: [read]
  sfg:
    groups: [discover, pipelines.author]
