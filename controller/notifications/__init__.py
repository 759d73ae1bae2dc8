"""Telling people that a gate has opened, or that a run has ended."""
