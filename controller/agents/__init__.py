"""Conversational agents: holding a session, and doing what its turn needs."""
