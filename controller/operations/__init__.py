"""sfg's own tools, which agents and the command line call."""
