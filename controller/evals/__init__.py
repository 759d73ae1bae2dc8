"""Evals: trying an agent or a stage on a dataset, and grading what it does."""
