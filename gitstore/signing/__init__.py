"""Proving who wrote or decided something: seals on runs, and people's SSH signatures."""
