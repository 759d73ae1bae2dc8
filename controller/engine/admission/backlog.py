"""Lost state must not replay history: what may be done while the index is missing."""

from sfg.catalog.errors import SfgError
from sfg.catalog.submission import Submission
from sfg.catalog.text import listing
from sfg.controller.engine.remote.sync import Sync
from sfg.gitstore import decisions
from sfg.gitstore.intents import Committed
from sfg.gitstore.store import Store
from sfg.reconcilers import request


def triage(store: Store, committed: Committed) -> request.Triage:
    records, unreadable = store.runs()
    files = committed.unsettled(records)
    files = [submission for submission in files if submission.run_id not in unreadable]
    return request.triage(files, store.with_folded(records, (s.run_id for s in files)))


def _old_requests(store: Store, committed: Committed) -> list[Submission]:
    found = triage(store, committed)
    unstarted = (*found.unstarted, *(submission for submission, _ in found.duplicates))
    known = store.with_folded(store.runs().records, (s.run_id for s in unstarted))
    return request.backlog(found, known, committed.older_than_tip)


def to_skip(
    store: Store, sync: Sync, committed: Committed, choice: request.Backlog | None
) -> list[Submission]:
    old = [] if choice == "run" else _old_requests(store, committed)
    if old and choice is None and store.remote:
        sync.fetch()  # Another clone may be in the middle of making the index.
    doubtful = [submission.run_id for submission in old]
    if sync.has_lost_state and choice is None:
        # A decision that would count now may have counted before, in a newer state.
        counting = decisions.review_files(store, committed, store.runs().records).counting
        doubtful += (decision.run for decision in counting.values())
    if choice == "skip" or not doubtful or store.is_marked():
        return old if choice == "skip" else []
    lack, cure = (
        "This clone has no sfg state",
        f"git fetch origin '{store.prefix}*:{store.prefix}*'",
    )
    fix = f"Fetch the state ({cure})"
    if store.remote:
        lack, fix = f"{store.remote} has no sfg state", "Run `sfg sync` in a clone that has it"
    if sync.has_lost_state:
        lack = "This clone's state may be out of date"
    raise SfgError(
        f"{lack}, and {listing(doubtful)} may have run already. {fix}, or say what "
        "to do with such requests: `--backlog run` or `--backlog skip`."
    )


def mark_if_safe(store: Store, sync: Sync) -> bool:
    """Create the index, unless that would let old requests run again unasked."""
    if store.is_marked():
        return True
    if store.repo.ref("HEAD"):
        if (tip := store.watched_tip_if_any()) is None or sync.obstacle():
            return False
        committed = store.committed_at(tip)
        if _old_requests(store, committed) or (not store.remote and _has_others(store, tip)):
            return False
    sync.mark()
    return True


def _has_others(store: Store, tip: str) -> bool:
    """Any other branch may be watched later, with requests of its own."""
    branches = {
        *store.repo.refs("refs/heads/").values(),
        *store.repo.refs("refs/remotes/").values(),
    }
    return any(
        store.objects.entry(other, folder) not in (None, store.objects.entry(tip, folder))
        for folder in store.layout.runs
        for other in branches
    )
