"""Whether a plain `sfg watch` runs in a repository. A service begun unasked defers to it."""

import contextlib
from collections.abc import Iterator

from sfg.gitstore import holders
from sfg.gitstore.repository import Repository
from sfg.gitstore.store import Store


def watched(store: Store) -> str:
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
    signs = repo.private_dir.glob("watch-*")
    return any(holders.is_alive(repo, sign.name.removeprefix("watch-")) for sign in signs)
