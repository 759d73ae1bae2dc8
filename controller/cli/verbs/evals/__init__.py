"""What the verbs of `sfg eval` do and print."""
