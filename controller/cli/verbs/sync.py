"""`sfg sync`: fetch the remote's state, and push what it lacks."""

from collections.abc import Sequence

import msgspec

from sfg.catalog.errors import SfgError
from sfg.catalog.text import count, listing, one_line, printable
from sfg.controller.cli import render
from sfg.controller.cli.terminal import say, say_json, warn
from sfg.controller.engine.admission import backlog
from sfg.controller.engine.admission.intake import Intake
from sfg.controller.engine.remote.sync import Sync, syncing
from sfg.gitstore import joining, standing
from sfg.gitstore.refs import Update
from sfg.gitstore.retention import erased, sweeping
from sfg.gitstore.store import Store, Stored
from sfg.reconcilers.request import Backlog


class _ToStderr:
    def recorded(self, stored: Stored, notes: Sequence[str]) -> None:
        warn(one_line(notes[0]))

    def notice(self, text: str) -> None:
        warn(text)


def sync(
    store: Store,
    publish: Sequence[str] | None,
    choice: Backlog | None,
    *,
    archive: bool,
    as_json: bool,
) -> None:
    """`publish` names local runs, or if it is empty means all that have ended."""
    if store.remote is None:
        raise SfgError("There is nothing to sync with. Commit `remote: origin` in sfg.yaml.")
    store.repo.git.check_version()
    before = store.repo.refs(store.run_ref(""))
    with syncing(store, warn) as link:
        link.fetch()
        link.sweep(again=True)
        after = store.repo.refs(store.run_ref(""))
        was_lost = link.has_lost_state
        pushed = link.push(missing_too=True)
        trouble = link.trouble
        if trouble and was_lost:
            raise trouble
        joining.restore_archives(link.mirror)
        if was_lost or choice:
            intake = Intake(store, link, _ToStderr(), choice)
            intake.settle_backlog(store.committed_at(store.watched_tip()))
        is_marked = backlog.mark_if_safe(store, link)
        if archive:
            link.mirror.fetch_archive()
        if is_marked and store.index.marks_id:
            sweeping.clear_remote(link.mirror)  # A clone that knew no better may have pushed.
        published = [] if publish is None else _publish(store, link, publish)
    if trouble:
        raise trouble
    fetched = [run_id for run_id, tip in after.items() if before.get(run_id) != tip]
    view = standing.view(store)
    assert view is not None
    if as_json:
        done = {"fetched": fetched, "pushed": pushed, "published": published, "restored": was_lost}
        say_json(done | {"remote": msgspec.to_builtins(view)})
        return
    moved = {"Fetched": fetched, "Pushed": pushed, "Published": published}
    lines = [f"{verb} {count(len(r), 'run')}: {listing(r)}." for verb, r in moved.items() if r]
    lines += [f"{store.remote} had lost sfg's state, and has it again."] * was_lost
    lines += [f"{store.remote} has no sfg state."] * (not is_marked)
    say(*map(printable, lines or [f"In step with {store.remote}."]), *render.unshared(view))


def _publish(store: Store, link: Sync, named: Sequence[str]) -> list[str]:
    ended = (run.id for run in store.runs().records.values() if run.ended and run.base)
    runs = [store.load(run_id) for run_id in named or ended]
    runs = [s for s in runs if s.state.run.home == "local" and not store.is_published(s.state.run)]
    for _, state in runs:
        if not state.run.ended:
            raise SfgError(f"{state.run.id} is {state.run.state}. Publish it once it has ended.")
        theirs = store.index.get(state.run.id)
        is_taken = theirs is not None and (theirs.tip or erased.is_summary(theirs.run))
        if is_taken or store.on_remote(store.run_ref(state.run.id)):
            raise SfgError(f"{store.remote} has another run with the id {state.run.id}.")
    for tip, state in runs:
        folded = None if store.live_tip(state.run.id) else store.folded(state.run.id)
        with link.reaching() as mirror:
            logs = mirror.logs_of(state.run, folded.logs if folded else None)
            mirror.push([Update(store.run_ref(state.run.id), None, tip), *logs])
            mirror.follow()
    return [state.run.id for _, state in runs]
