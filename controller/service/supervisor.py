"""Keeping a post for each registered project, and for no other."""

import contextlib
from collections.abc import Callable
from functools import partial
from queue import Empty, SimpleQueue

from sfg.catalog.errors import SfgError
from sfg.controller.engine import projects
from sfg.controller.service.post import Opener, Post
from sfg.controller.service.presence import Standing

_LOOK_SECONDS = 1.0
_STOPPING_LOOK_SECONDS = 0.05


class Supervisor:
    def __init__(
        self, opener: Opener, notice: Callable[[str | None, str], None], *, defers: bool
    ) -> None:
        """`notice` is given a project's name, or None, and the text."""
        self._opener, self._notice, self._defers = opener, notice, defers
        self._posts: list[Post] = []
        self._wanted: list[projects.Project] = []
        self._complaint: str | None = None
        self._wakes: SimpleQueue[None] = SimpleQueue()
        self.stopping = False

    def stop(self) -> None:
        """Safe in any thread, and in a signal handler."""
        self.stopping = True
        self._wakes.put(None)

    def run(self, looked: Callable[[tuple[Standing, ...]], None]) -> None:
        """Until `stop`, and then until every project has saved and released its runs."""
        try:
            while not self.stopping:
                self._look(self._registered())
                looked(tuple(post.standing() for post in self._posts))
                self._wait(_LOOK_SECONDS)
        finally:
            self.stopping = True
            while self._posts:
                self._look([])
                looked(tuple(post.standing() for post in self._posts))
                self._wait(_STOPPING_LOOK_SECONDS)

    def _wait(self, seconds: float) -> None:
        with contextlib.suppress(Empty):
            self._wakes.get(timeout=seconds)

    def _registered(self) -> list[projects.Project]:
        """A slip in the file stops nothing."""
        try:
            self._wanted, self._complaint = projects.registered(), None
        except (SfgError, OSError) as error:
            if str(error) != self._complaint:
                self._notice(None, str(error))
            self._complaint = str(error)
        return self._wanted

    def _look(self, wanted: list[projects.Project]) -> None:
        for post in self._posts:
            if post.project not in wanted and not post.is_dismissed:
                post.dismiss()
                if not self.stopping:
                    self._notice(post.project.name, "Its entry has changed or gone, so it stops.")
        self._posts = [post for post in self._posts if post.is_busy or not post.is_dismissed]
        for project in wanted:
            # One that was renamed or moved waits until its old self has left.
            taken = (post.project for post in self._posts)
            if not any(project.name == old.name or project.path == old.path for old in taken):
                notice = partial(self._notice, project.name)
                self._posts.append(Post(project, self._opener, notice, defers=self._defers))
        self._posts.sort(key=lambda post: post.project.name)
        for post in self._posts:
            post.tend()
