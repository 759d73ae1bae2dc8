"""What sfg keeps on this machine, outside every repository. None of it is state."""
