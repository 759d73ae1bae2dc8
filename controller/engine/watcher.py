"""Noticing that a branch has moved, or that something is in the inbox."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

import watchfiles

from sfg.gitstore.store import Store


@contextlib.contextmanager
def watching(store: Store, wake: Callable[[], None]) -> Iterator[None]:
    repo, done = store.repo, threading.Event()
    own = tuple(str(repo.common_dir / r) for r in (store.run_ref(""), store.log_ref("")))

    def is_a_ref(_: watchfiles.Change, path: str) -> bool:
        if path.startswith(str(repo.common_dir / "refs")):
            return not path.endswith(".lock") and not path.startswith(own)
        return Path(path).name in ("HEAD", "packed-refs")

    def follow(paths: set[Path], recursive: bool) -> None:
        # Where the system has no watches left, the loop's timer still finds everything.
        with contextlib.suppress(OSError, RuntimeError):
            for _ in watchfiles.watch(
                *paths,
                watch_filter=is_a_ref,
                debounce=100,
                step=10 if recursive else 100,  # Only a commit is worth waking often for.
                stop_event=done,
                recursive=recursive,
            ):
                wake()

    # Two watches, because a recursive one on the git folder would take in every object.
    targets = (({repo.common_dir / "refs"}, True), ({repo.common_dir, repo.git_dir}, False))
    threads = [threading.Thread(target=follow, args=target) for target in targets]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join()
