"""Two runs side by side. `runs.compare` is the way in."""
