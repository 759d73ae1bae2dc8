"""Evals' runs: their records, and reading and writing them."""
