"""Making the commits of sfg's refs: a run's next, and entries for an inbox.

No ref moves here. Each method gives the updates, which may have to reach a remote first.
"""

import os
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from sfg.catalog.errors import SfgError
from sfg.catalog.text import one_line
from sfg.gitstore.codec import encode, encode_over
from sfg.gitstore.inbox_records import InboxEntry
from sfg.gitstore.objects import TREE, Entry, Identity
from sfg.gitstore.records import FORMAT, Gate, Home, RunState, StageRecord
from sfg.gitstore.refs import Update
from sfg.gitstore.signing.seal import NO_KEYS, Keys
from sfg.gitstore.store import Letter, Store, Stored

_SUBJECT_WIDTH = 100
Changes = dict[str, Entry | bytes]
Logs = dict[str, Entry]


class Step(NamedTuple):
    """A run's next commit."""

    stored: Stored
    updates: list[Update]


class Writer:
    def __init__(self, store: Store, keys: Keys = NO_KEYS) -> None:
        self._store, self._objects, self._keys = store, store.objects, keys

    def letter(
        self,
        entry: InboxEntry,
        home: Home,
        subject: str,
        now: datetime,
        code: Sequence[str] = (),
        by: Identity | None = None,
    ) -> Update:
        """An entry under the user's name or that of `by`, with the code commits that it names."""
        content = encode({"format": FORMAT} | msgspec.to_builtins(entry))
        tree = self._objects.write_tree({"entry.json": content})
        name = f"{now:%Y%m%dT%H%M%S%f}-{os.urandom(4).hex()}"
        # With its name, or the same order given twice in a second would be one commit.
        message = f"{one_line(subject)}\n\nSfg-Entry: {name}"
        commit = self._objects.write_commit(tree, code, message, now, by or self._store.repo.user())
        box = "inbox" if home == "local" else "outbox"
        return Update(f"{self._store.prefix}{box}/{name}", None, commit)

    def admit(
        self,
        before: Stored | None,
        state: RunState,
        plan: object | None,
        notes: Sequence[str],
        now: datetime,
        letters: Sequence[Letter] = (),
        pins: Sequence[str] = (),
    ) -> Step:
        """A request's arrival, or its second chance after a rejection.

        A run's first commit has no parent, so the code that it needs is pinned by the next one.
        """
        run, tip = state.run, before.tip if before else None
        # A seal must not vouch for files that somebody has put beside a rejection.
        kept = before if tip and self._may_follow(tip) else None
        changes, logs, linked = self._changes(kept, state)
        if plan is not None:
            changes["pipeline.json"] = encode(plan)
        tree, message = (
            self._objects.write_tree(changes, kept.tip if kept else None),
            _message(notes),
        )
        commit = self._commit(tree, [tip] if tip else [], message, now)
        code = [run.catalog_commit, run.base, *linked, *pins] if plan and run.base else []
        if pinned := [*code, *(str(letter.origin.commit) for letter in letters)]:
            subject = f"Pin the code at {str(run.base)[:7]}" if code else "Keep the request"
            commit = self._commit(tree, [commit, *pinned], subject, now)
        moved = Update(self._store.run_ref(run.id), tip, commit)
        logged = [self._log_update(run.id, logs, message, now)] if logs else []
        return Step(Stored(commit, state), [*logged, moved, *consuming(letters)])

    def save(
        self,
        before: Stored,
        state: RunState,
        notes: Sequence[str],
        now: datetime,
        letters: Sequence[Letter] = (),
    ) -> Step:
        """All that one pass decided, in one commit. The letters leave the inbox with it."""
        run_id = state.run.id
        if not self._may_follow(before.tip):
            raise SfgError(f"The seal of {run_id} does not hold here. See `sfg verify {run_id}`.")
        changes, logs, linked = self._changes(before, state)
        further = [*linked, *(str(letter.origin.commit) for letter in letters)]
        tree, message = self._objects.write_tree(changes, before.tip), _message(notes)
        commit = self._commit(tree, [before.tip, *further], message, now)
        logged = [self._log_update(run_id, logs, message, now)] if logs else []
        was_folded = before.state.run.ended and self._store.live_tip(run_id) is None
        moved = Update(self._store.run_ref(run_id), None if was_folded else before.tip, commit)
        return Step(Stored(commit, state), [*logged, moved, *consuming(letters)])

    def vouch(self, good: Stored, tip: str, now: datetime) -> Step:
        """Seal the run as that commit has it, whatever came before.

        Any later ones, up to `tip`, stay as a further parent, so that every clone can fast-forward.
        """
        store, run_id = self._store, good.state.run.id
        done = "Sealed as it stands" if tip == good.tip else f"Restored to {good.tip[:7]}"
        subject = one_line(f"{done} by {store.repo.user()}")
        commit = self._commit(self._objects.tree_id(good.tip), [good.tip, tip], subject, now)
        moved = Update(store.run_ref(run_id), store.live_tip(run_id) and tip, commit)
        return Step(Stored(commit, good.state), [moved])

    def _may_follow(self, tip: str) -> bool:
        return self._keys.may_follow(self._objects.commit(tip).read_raw())

    def _commit(self, tree: str, parents: Sequence[str], message: str, now: datetime) -> str:
        return self._objects.write_commit(tree, parents, message, now, seal=self._keys.sealed)

    def _changes(self, before: Stored | None, state: RunState) -> tuple[Changes, Logs, list[str]]:
        """What differs in the run's tree and in that of its logs, and the code that is new."""
        run, old = state.run, before.state if before else RunState(state.run)
        changes: Changes = {"run.json": encode_over(self._previous(before, "run.json"), run)}
        logs: Logs = {}
        code = [*{run.result, run.updated} - {old.run.result, old.run.updated}]
        for stage_id, stage in state.stages.items():
            if stage is not (was := old.stages.get(stage_id)):
                changes |= self._stage_files(before, stage, was)
                logs |= _log_files(stage).items() - _log_files(was).items()
                code += set(_code_of(stage)) - set(_code_of(was))
        for gate in state.gates.values():
            if gate is not old.gates.get(gate.id):
                path = f"gates/{gate.id}.json"
                changes[path] = encode_over(self._previous(before, path), gate)
                code += set(_commits_of(gate)) - set(_commits_of(old.gates.get(gate.id)))
        return changes, logs, sorted(_not_yet_linked(code, old))

    def _previous(self, before: Stored | None, path: str) -> bytes | None:
        return self._objects.file(before.tip, path) if before else None

    def _stage_files(
        self, before: Stored | None, stage: StageRecord, was: StageRecord | None
    ) -> Changes:
        folder = f"stages/{stage.id}"
        bare = replace(
            stage, attempts=tuple(replace(a, envelope=None, verify=None) for a in stage.attempts)
        )
        previous = self._previous(before, f"{folder}/stage.json") if was else None
        files: Changes = {f"{folder}/stage.json": encode_over(previous, bare)}
        for attempt in stage.attempts:
            if was is not None and attempt in was.attempts:
                continue
            inside = f"{folder}/{attempt.number}"
            for name, record in (("envelope", attempt.envelope), ("verify", attempt.verify)):
                if record is not None:
                    files[f"{inside}/{name}.json"] = encode(record)
            for name, tree in (("artifacts", attempt.artifacts), ("kept", attempt.kept)):
                if tree is not None:
                    files[f"{inside}/{name}"] = Entry(tree, TREE)
        return files

    def _log_update(self, run_id: str, logs: Logs, message: str, now: datetime) -> Update:
        ref = self._store.log_ref(run_id)
        tip = parent = self._store.repo.ref(ref)
        if tip is None and (folded := self._store.folded(run_id)) and folded.logs:
            parent = folded.logs if folded.logs in self._objects else None
        # A fork takes over the names of logs that this clone may never have fetched.
        here = {path: entry for path, entry in logs.items() if entry.id in self._objects}
        tree = self._objects.write_tree(here, parent)
        commit = self._objects.write_commit(tree, [parent] if parent else [], message, now)
        return Update(ref, tip, commit)


def _log_files(stage: StageRecord | None) -> Logs:
    return {
        f"stages/{stage.id}/{attempt.number}/{name}": Entry(blob)
        for stage in filter(None, [stage])
        for attempt in stage.attempts
        for name, blob in attempt.logs.items()
    }


def _code_of(stage: StageRecord | None) -> Iterator[str | None]:
    for attempt in stage.attempts if stage else ():
        yield from (attempt.input, attempt.snapshot)


def _commits_of(gate: Gate | None) -> Iterator[str | None]:
    if gate is not None:
        yield from (gate.subject, gate.answer.commit if gate.answer else None)
        yield gate.decided.commit if gate.decided else None


def _not_yet_linked(code: Sequence[str | None], old: RunState) -> set[str]:
    fresh = {commit for commit in code if commit and commit != old.run.base}
    if fresh:
        fresh.difference_update(*map(_code_of, old.stages.values()))
    return fresh


def consuming(letters: Sequence[Letter]) -> list[Update]:
    return [Update(letter.ref, letter.origin.commit, None) for letter in letters]


def _message(notes: Sequence[str]) -> str:
    """One note is a subject. Several are joined if they fit, and listed in the body if not."""
    lines = [one_line(note, 300) for note in notes] or ["Update the run"]
    if len(joined := "; ".join(lines)) <= _SUBJECT_WIDTH:
        return joined
    return one_line(joined, _SUBJECT_WIDTH) + "\n\n" + "\n".join(lines)
