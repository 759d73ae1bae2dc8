"""From code back to the run that made it: for `sfg blame`, `notes` and `verify --commit`."""
