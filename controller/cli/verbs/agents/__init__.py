"""What the verbs of `sfg agents` do and print."""
