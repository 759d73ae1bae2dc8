"""`sfg mcp`: the tools of the registry, for a coding assistant."""
