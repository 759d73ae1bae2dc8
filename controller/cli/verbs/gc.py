"""`sfg gc`: fold old runs away, and let old content expire."""

from collections.abc import Iterator, Mapping

from sfg.catalog.catalog import Catalog
from sfg.catalog.errors import SfgError
from sfg.catalog.manifest import Retention
from sfg.catalog.text import count, listing, printable
from sfg.controller.cli.terminal import say, say_json, warn
from sfg.controller.engine.remote.sync import syncing
from sfg.controller.operations import retention
from sfg.gitstore.store import Store
from sfg.gitstore.trees import CommitTree

_NO_POLICY = (
    "Nothing expires, since there is no policy. To set one, commit this in sfg.yaml:",
    "  retention: {logs_days: 30, runs_days: 365}",
)
PRUNE = "while no sfg or git command runs here: git gc --prune=now"


def gc(store: Store, given: Mapping[str, int | None], *, dry_run: bool, as_json: bool) -> None:
    """`given` has the options that stand in for the manifest's `retention`."""
    store.repo.git.check_version()
    with syncing(store, warn) as sync:
        if store.remote:
            sync.fetch()
        catalog = Catalog(CommitTree(store.repo, store.watched_tip()))
        if errors := catalog.manifest_report.errors:
            raise SfgError(f"{errors[0]}\nNothing is done until a fix is committed.")
        overrides = {key: days for key, days in given.items() if days is not None}
        policy = catalog.manifest.retention.model_copy(update=overrides)
        if not dry_run:
            sync.sweep(again=True)
        done = retention.collect(store, sync, catalog.manifest.keep_runs, policy, dry_run=dry_run)
    if as_json:
        say_json(done)
    else:
        say(*map(printable, _collected(done, policy, store.remote)))


def _collected(done: retention.Collected, policy: Retention, remote: str | None) -> Iterator[str]:
    deeds = [
        ("Folded", "fold", "{} into the archive", "run", done.folded),
        ("Removed", "remove", "the logs of {}", "run", done.logs),
        ("Removed", "remove", "all but the summary of {}", "run", done.expired),
        ("Removed", "remove", "{}", "conversation", done.sessions),
        ("Removed", "remove", "{}", "eval run", done.evals),
    ]
    for did, do, what, noun, names in deeds:
        verb = f"Would {do}" if done.dry_run else did
        if names:
            yield f"{verb} {what.format(count(len(names), noun))}: {listing(names)}."
    if done.not_folded:
        yield f"Could not fold {listing(done.not_folded)}. Run `sfg sync` first."
    if done.spared:
        yield f"Spared for today's budget, or for a delivery to GitHub: {listing(done.spared)}."
    if remote and (done.logs or done.expired):
        yield f"What a remote run loses also goes from {remote}, and from each clone that syncs."
    if not policy.model_dump(exclude_none=True):
        yield from _NO_POLICY
    elif not (done.logs or done.expired or done.sessions or done.evals):
        yield "Nothing is due to expire."
    elif not done.dry_run:
        yield f"Git frees the space in its own time. To free it now, {PRUNE}"
