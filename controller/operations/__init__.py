"""sfg's own tools, and the work on a store that they share with the command line."""
