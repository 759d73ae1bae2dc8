"""One process for all of the projects that a user has registered."""
