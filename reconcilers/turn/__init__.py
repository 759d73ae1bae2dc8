"""The turn reconciler: every transition of a turn, of its conversation and of its approval."""
