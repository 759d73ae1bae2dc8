"""What to do next: pure functions from records and events to new records and actions.

- `request` decides which runs start, and `trigger` when a request is made.
- `run` decides all that happens within one. It records each event (`messages`) in a `draft`, by
  `attempts`, `gates`, `orders` or `budgets`. Then `routing` finds the stages that may run,
  `schedule` starts them, and `conclusion` ends the run.
- `turn` does the same for a conversation, and `evals` has the rules for grading.
"""
