"""From the arguments of `sfg run` to the same request that a committed file makes."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from sfg.catalog.catalog import Catalog
from sfg.catalog.document import Node, Scalar, parse
from sfg.catalog.errors import SfgError
from sfg.catalog.findings import Report
from sfg.catalog.request_checks import read_task
from sfg.catalog.submission import Submission
from sfg.catalog.text import listing
from sfg.catalog.tree import check_size
from sfg.controller.cli.checkout import id_or_path, uncommitted
from sfg.controller.engine.attempts.environment import known_secrets
from sfg.controller.engine.machine.personal import THIS_MACHINE
from sfg.controller.engine.observer import Observer
from sfg.controller.engine.remote.sync import Sync
from sfg.controller.operations import admission
from sfg.controller.operations.inbox import check_encoding
from sfg.gitstore.records import Home
from sfg.gitstore.remote import RemoteError
from sfg.gitstore.repository import Repository
from sfg.gitstore.snapshots import snapshot_checkout
from sfg.gitstore.store import Store
from sfg.gitstore.trees import WorkingTree

SOURCE = "(command line)"


class Ask(NamedTuple):
    pipeline: str
    run_id: str | None
    dirty: bool
    fields: Mapping[str, object]
    """Keys of the request, which win over the rest."""
    task: str | None = None
    goal: str | None = None
    inputs: Sequence[str] = ()
    forks: str | None = None
    """The run that it forks. With no `pipeline`, it has that run's own."""


def home_of(store: Store, sync: Sync, ask: Ask, *, detach: bool) -> Home:
    """A run is remote only if all that it is made from is on the watched branch."""
    repo = store.repo
    if store.remote is None or ask.dirty:
        return "local"
    if ask.forks and store.load(ask.forks).state.run.home == "local":
        return "local"
    watched = store.layout.branch or repo.default_branch(store.remote)
    if watched is not None and repo.current_branch() not in (None, watched):
        return "local"
    try:
        sync.fetch()
    except RemoteError as error:
        raise SfgError(
            f"{error}\nNo remote run starts without it. --dirty makes a local one."
        ) from None
    if not repo.contains(store.watched_tip_if_any(), repo.head()):
        return "local"
    if not store.takes_letters("remote") and not detach:
        return "local"
    if obstacle := sync.obstacle():
        raise SfgError(obstacle)
    return "remote"


def catalog_commit(store: Store, ask: Ask, home: Home, observer: Observer) -> str:
    repo = store.repo
    if store.remote and home == "local":
        observer.notice(f"This is a local run: nothing of it goes to {store.remote}.")
    if ask.dirty:
        catalog = Catalog(WorkingTree(repo), THIS_MACHINE)
        plan = catalog.pipeline(path, Report()) if (path := _locate(repo, catalog, ask)) else None
        secrets = known_secrets(repo, catalog.manifest, plan)
        return snapshot_checkout(repo, catalog.manifest.worktree.copies, secrets, datetime.now(UTC))
    if edited := uncommitted(repo, "*.yaml", "*.yml"):
        observer.notice(
            f"Uncommitted changes are not used ({listing(edited, 3)}). --dirty uses them."
        )
    if home == "remote" and (tip := store.watched_tip()) != repo.head():
        what = "The pipeline is that of" if ask.forks else "The run starts from"
        if ask.pipeline:
            observer.notice(f"{what} {tip[:7]}, which {store.remote} has after your HEAD.")
        return tip
    return repo.head()


def _locate(repo: Repository, catalog: Catalog, ask: Ask) -> str | None:
    return catalog.locate("pipeline", Node.of(id_or_path(repo, ask.pipeline), SOURCE), Report())


def submission(store: Store, catalog: Catalog, ask: Ask) -> Submission:
    repo = store.repo
    fields = {
        "pipeline": id_or_path(repo, ask.pipeline) or None,
        "task": task_of(catalog, ask),
        **ask.fields,
    }
    name = ask.run_id or admission.fresh_id(ask.forks or ask.pipeline)
    return admission.submission(store, catalog, name, fields, SOURCE)


def task_of(catalog: Catalog, ask: Ask) -> Node:
    if ask.task is not None and ask.goal is not None:
        raise SfgError("Give --task or --goal, not both.")
    check_encoding(ask.goal or "", *ask.inputs)
    task = _read_task(catalog, ask.task) if ask.task else Node.of({"goal": ask.goal}, SOURCE)
    if not ask.inputs:
        return task
    given = task.child("input")
    values = (given and given.fields) or {}
    for pair in ask.inputs:
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise SfgError(f"--input takes KEY=VALUE, not `{pair}`.")
        values = values | {key: _value(value)}
    return task.with_fields({**(task.fields or {}), "input": Node.of(values, SOURCE)})


def _value(typed: str) -> Node:
    """As YAML reads a number, a boolean, `[a, b]` or `{a: b}`. Anything else is text."""
    report = Report()
    if typed[:1] in ("[", "{") and (node := parse(SOURCE, typed.encode(), report, "")):
        return node
    return Node.of(Scalar.plain(typed) if typed else "", SOURCE)


def _read_task(catalog: Catalog, name: str) -> Node:
    """A file, which like `--goal` need not be committed; or else a task of the catalog."""
    report, root = Report(), None
    if (file := Path(name)).is_file():
        check_size(file.stat().st_size)
        root = parse(name, file.read_bytes(), report, "task.load_error")
    elif path := catalog.locate("task", Node.of(name, SOURCE), report):
        root = catalog.document(path, "task", report)
    if root is not None:
        read_task(root, report)
    if root is None or report.errors:
        raise SfgError("\n".join(["The task cannot be used:", *map(str, report.errors)]))
    return root
