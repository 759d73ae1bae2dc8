"""The dev-team pack's commands. They run as stages and checks, unknown to the engine."""
