"""Showing what stages wrote. All of it is hostile, and any of it may be huge."""
