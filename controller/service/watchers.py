"""Who watches a repository: a plain `sfg watch`, or the service."""

import contextlib
from collections.abc import Iterator

from sfg.catalog.errors import SfgError
from sfg.controller.engine.machine import projects
from sfg.controller.service import presence
from sfg.gitstore import holders
from sfg.gitstore.repository import Repository
from sfg.gitstore.store import Store


def watched(store: Store) -> str:
    """The watched branch, as a notice names it."""
    if store.remote:
        return f"{store.remote}/{store.layout.branch or 'HEAD'}"
    return store.layout.branch or store.branch or store.repo.current_branch() or "HEAD"


@contextlib.contextmanager
def announced(repo: Repository) -> Iterator[None]:
    with contextlib.closing(holders.Holder(repo)) as holder:
        for old in repo.private_dir.glob("watch-*"):
            if not holders.is_alive(repo, old.name.removeprefix("watch-")):
                old.unlink(missing_ok=True)
        (sign := repo.private_dir / f"watch-{holder.lease.holder}").touch()
        try:
            yield
        finally:
            sign.unlink(missing_ok=True)


def is_watched(repo: Repository) -> bool:
    """By a plain `sfg watch`. A service that was started unasked defers to that."""
    signs = repo.private_dir.glob("watch-*")
    return any(holders.is_alive(repo, sign.name.removeprefix("watch-")) for sign in signs)


def is_served(repo: Repository) -> bool:
    """By a plain `sfg watch`, or by the service."""
    if is_watched(repo):
        return True
    with contextlib.suppress(SfgError, OSError):
        if (service := presence.current()) and (project := projects.holding(repo)):
            return any((p.name, p.state) == (project.name, "watching") for p in service.projects)
    return False
