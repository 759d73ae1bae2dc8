"""The loop that observes, asks the reconcilers, records their decisions and runs attempts.

Begin at `loop`, which gives each run a `driver`, whose `executor` runs the `attempts`.
"""
