"""`sfg worker`: run the attempts that controllers hand out through Temporal."""

import sys
from collections.abc import Sequence

from sfg.catalog.catalog import Catalog
from sfg.catalog.errors import SfgError
from sfg.catalog.text import one_line
from sfg.controller.cli.terminal import say
from sfg.controller.engine.executors import need_temporal
from sfg.controller.hosts import perform
from sfg.gitstore.remote import Remote
from sfg.gitstore.store import Store
from sfg.gitstore.trees import CommitTree


def work(store: Store, queues: Sequence[str], slots: int | None) -> None:
    repo = store.repo
    catalog = Catalog(CommitTree(repo, repo.head()))
    manifest = catalog.manifest
    if errors := catalog.manifest_report.errors:
        raise SfgError(str(errors[0]))
    if manifest.executor != "temporal":
        raise SfgError(
            "A worker needs `executor: temporal` and `remote` in the committed sfg.yaml."
        )
    need_temporal()
    from sfg.controller.engine.temporal.worker import serve

    repo.git.check_version()
    Remote(repo, str(store.remote)).tips("HEAD")  # Better to fail now than at every attempt.
    chosen = list(dict.fromkeys(queues or [manifest.temporal.queue]))
    serve(repo, manifest.temporal, chosen, slots or manifest.concurrency.stages, perform, _tell)


def _tell(line: str) -> None:
    say(one_line(line, 1000))
    sys.stdout.flush()
