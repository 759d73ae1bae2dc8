"""sfg's own tools. `registry` imports each module here, which registers those that it has."""
