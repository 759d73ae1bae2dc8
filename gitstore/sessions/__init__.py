"""Agents' conversations: their records, and reading, writing, sharing and deleting them."""
