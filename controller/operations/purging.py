"""Purging one run, and finding what is left of it that is not sfg's to remove."""

import contextlib
from collections.abc import Iterator

from msgspec import Struct

from sfg.catalog.errors import SfgError
from sfg.controller.engine import erasing
from sfg.controller.engine.machine.personal import sealing_keys
from sfg.controller.engine.remote.sync import Sync
from sfg.gitstore.code import is_in_use
from sfg.gitstore.records import RunRecord
from sfg.gitstore.refs import Update
from sfg.gitstore.remote import RemoteError
from sfg.gitstore.retention import erased
from sfg.gitstore.signing.audit import distrust
from sfg.gitstore.store import Store


class Remains(Struct, frozen=True, kw_only=True):
    branch: str | None
    """The result's, if it is in this clone."""
    remote_branch: str | None
    refs: list[str]
    """Any others that reach its result or its record, as after a merge."""
    request_file: str | None
    runs: list[str]
    """Forks and cache hits, which have copies of its work."""


class Purged(Struct, frozen=True, kw_only=True):
    id: str
    already: bool
    remote: str | None
    """None for a run that never left this clone."""
    deleted_branches: list[str]
    remains: Remains


def find(store: Store, sync: Sync, run_id: str, *, undelivered: bool) -> RunRecord:
    """The run as it stands now, if it may be purged. A local one needs no remote."""
    run = store.record(run_id)
    if store.remote and (run is None or erasing.is_shared(store, run) or not store.tip(run_id)):
        try:
            sync.fetch()
        except RemoteError as error:
            if run is None or erasing.is_shared(store, run):
                raise SfgError(f"{error}\nNothing is purged, since it would stay there.") from None
    return _checked(store, run_id, undelivered=undelivered)


def _checked(store: Store, run_id: str, *, undelivered: bool) -> RunRecord:
    run = store.record(run_id) or store.load(run_id).state.run
    if not (run.ended or _is_forged(store, run)):
        raise SfgError(
            f"{run.id} is {run.state}, and only a run that has ended can be purged. End it first: "
            f"sfg cancel {run.id} --continue"
        )
    if run.awaits_delivery and not undelivered:
        raise SfgError(
            f"{run.id} has yet to be delivered to GitHub. Add --undelivered to purge it anyway."
        )
    if not (store.tip(run.id) or erased.is_summary(run)):
        raise SfgError(f"{run.id} ran in another clone, and only that has it. Purge it there.")
    if erasing.is_shared(store, run) and store.remote is None:
        raise SfgError(f"{run.id} is a remote run, and this commit's manifest has no `remote`.")
    return run


def _is_forged(store: Store, run: RunRecord) -> bool:
    """No controller would record its end, so a purge is the one way to be rid of it."""
    keys = sealing_keys()
    if keys.current is None or store.is_held(run):
        return False
    return distrust(store, store.load(run.id), keys) is not None


def purge(store: Store, sync: Sync, run: RunRecord, *, branch: bool, undelivered: bool) -> Purged:
    is_shared, already = erasing.is_shared(store, run), run.reason == "purged"

    def choose() -> erasing.Losses:
        return {_checked(store, run.id, undelivered=undelivered).id: "purged"}

    try:
        erasing.erase(store, sync, choose)
    except RemoteError as error:
        raise SfgError(f"{error}\nNothing is purged, since it would stay there.") from None
    here, there = _branch_tips(store, sync, run, is_shared=is_shared)
    deleted = [*_delete_branch(store, sync, run, here, there)] if branch else []
    if deleted:
        here, there = _branch_tips(store, sync, run, is_shared=is_shared)
    remains = Remains(
        branch=run.branch if here else None,
        remote_branch=run.branch if there else None,
        refs=_holders(store, run),
        request_file=run.origin.path if run.origin.route == "file" else None,
        runs=_heirs(store, run),
    )
    remote = store.remote if is_shared else None
    return Purged(
        id=run.id, already=already, remote=remote, deleted_branches=deleted, remains=remains
    )


def _branch_tips(
    store: Store, sync: Sync, run: RunRecord, *, is_shared: bool
) -> tuple[str | None, str | None]:
    """Here, and on the remote."""
    if not run.published:
        return None, None
    ref = f"refs/heads/{run.branch}"
    return store.repo.ref(ref), sync.mirror.remote.tips(ref).get(ref) if is_shared else None


def _delete_branch(
    store: Store, sync: Sync, run: RunRecord, here: str | None, there: str | None
) -> Iterator[str]:
    """Never one that may have had other work, or that somebody has moved or is working on."""
    ref = f"refs/heads/{run.branch}"
    if run.branch != f"sfg/{run.id}" or "branch" in (run.request or {}) or run.result is None:
        return
    if there == run.result:
        with contextlib.suppress(RemoteError):  # It is then named among what remains.
            sync.mirror.remote.push([Update(ref, there, None)])
            yield f"{store.remote}/{run.branch}"
    if here == run.result and not is_in_use(store.repo, ref):
        sync.refs.update([Update(ref, here, None)])
        yield str(run.branch)


def _holders(store: Store, run: RunRecord) -> list[str]:
    mark = erased.mark_of(store, run.id)
    commits = (run.result if run.published else None, mark.first if mark else None)
    if not (wanted := [f"--contains={c}" for c in commits if c and c in store.objects]):
        return []
    watched = f"{store.mirror}watched"
    refs = store.repo.git.text("for-each-ref", "--format=%(refname)", *wanted).splitlines()
    own = f"refs/heads/{run.branch}"
    return [r for r in refs if r != own and (r == watched or not r.startswith(store.mirror))]


def _heirs(store: Store, run: RunRecord) -> list[str]:
    """Also those that have it at second hand."""
    sources = {}
    for other in (store.archived().records | store.runs().records).values():
        if other.ended_at is None or other.ended_at.timestamp() >= run.created_at.timestamp():
            with contextlib.suppress(SfgError):
                stages = store.load(other.id).state.stages.values()
                sources[other.id] = {a.source.run for s in stages for a in s.attempts if a.source}
    family = [run.id]
    for member in family:
        family += [name for name, of in sources.items() if member in of and name not in family]
    return family[1:]
