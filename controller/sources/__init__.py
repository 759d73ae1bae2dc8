"""Triggers: where events come from, and how one becomes a run."""
