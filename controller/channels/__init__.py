"""Agents in chat services and mailboxes."""
