"""The projects that a client can reach: the one that the server started in, and the user's list."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from sfg.catalog.errors import NotFoundError
from sfg.catalog.text import listing, one_line
from sfg.controller.agents.settings import is_in_a_stage
from sfg.controller.engine.machine import projects
from sfg.controller.engine.machine.projects import Project
from sfg.gitstore.repository import Repository
from sfg.gitstore.store import Store


class Reach:
    """The list is read for each call, so that what is removed from it is out of reach at once."""

    def __init__(self, home: Path | None, is_watched: Callable[[Repository], bool]) -> None:
        self._home, self.is_watched = home, is_watched

    def _projects(self) -> tuple[list[Project], Project | None]:
        """And the default. At home the watched branch is what it is for any verb typed there."""
        listed = [] if is_in_a_stage() else projects.registered()
        if self._home is None:
            return listed, listed[0] if len(listed) == 1 else None
        others = [project for project in listed if project.path != self._home]
        name = next((p.name for p in listed if p.path == self._home), self._home.name)
        home = Project(str(self._home) if name in (p.name for p in others) else name, self._home)
        return [home, *others], home

    def as_json(self) -> dict[str, Any]:
        reachable, default = self._projects()
        rows = [p._asdict() | {"path": str(p.path), "default": p == default} for p in reachable]
        return {"projects": rows}

    def open(self, named: object) -> Store:
        """By its name or its whole path. Nothing that a client sends is looked for on the disk."""
        if named is None and self._home:  # Also while the list cannot be read.
            return Project(self._home.name, self._home).store()
        reachable, default = self._projects()
        meant = (project for project in reachable if named in (project.name, str(project.path)))
        if project := default if named is None else next(meant, None):
            return project.store()
        fault = "The server was started outside a repository."
        if named is not None:
            fault = f"`{one_line(str(named))}` is not a registered project."
        known = listing(project.name for project in reachable)
        choice = f"Give as `project` one of: {known}." if reachable else "None is registered."
        raise NotFoundError(f"{fault} {choice} The user adds one with `sfg projects add DIR`.")
