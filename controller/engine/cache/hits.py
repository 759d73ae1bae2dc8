"""From the cache's entries to an attempt's outcome, or to the reason why none will do."""

from datetime import UTC, datetime

import msgspec

from sfg.catalog.caching import CacheInputs
from sfg.catalog.errors import SfgError
from sfg.catalog.text import listing
from sfg.controller.engine.attempts import guards
from sfg.controller.engine.attempts.collection import commit_message
from sfg.controller.engine.attempts.preparation import RunContext
from sfg.controller.engine.cache.key import ARTIFACT_FOLDER, differences
from sfg.controller.engine.machine import personal
from sfg.gitstore.cache_code import Commits
from sfg.gitstore.cache_entries import Entries, Entry
from sfg.gitstore.records import Attempt, Envelope, RunRecord, Source, artifact_folder
from sfg.gitstore.signing.audit import distrust
from sfg.gitstore.store import Store
from sfg.reconcilers.caching import may_serve
from sfg.reconcilers.messages import Outcome, Start


class Finder:
    def __init__(self, store: Store, entries: Entries, run: RunRecord, context: RunContext) -> None:
        self._store, self._entries, self._run, self._context = store, entries, run, context
        self._objects, self._commits = store.objects, Commits(store.repo)

    def find(self, start: Start, key: str) -> Outcome | str | None:
        """A hit; or why the nearest entry is none; or None if the stage has no entry."""
        entries, refusals = self._entries.of(start.stage), []
        for entry in (entry for entry in entries if entry.attempt.cache_key == key):
            try:
                return self._take(start, self._trusted(start, entry))
            except SfgError as error:
                refusals.append(f"the entry of {entry.run.id} cannot be used. {error}")
        others = [
            (differences(key, str(entry.attempt.cache_key)), entry.run)
            for entry in entries
            if entry.run.pipeline == self._run.pipeline
        ]
        if refusals or not others:
            return next(iter(refusals), None)
        parts, nearest = min(others, key=lambda other: len(other[0]))
        # The two go together wherever the stages before it left its files alone.
        parts = [part for part in parts if part != "base" or "files" not in parts]
        return f"it differs from the entry of {nearest.id} in its {listing(parts)}."

    def _trusted(self, start: Start, entry: Entry) -> Entry:
        """The entry in full. Its key and its work come from one commit, which the seal covers."""
        store, giver, run = self._store, entry.run, self._run
        if not may_serve(giver, run):
            raise SfgError("That run is local, and this one is not.")
        if not self._is_on_watched_branch(giver) and self._is_on_watched_branch(run):
            raise SfgError("That run's catalog is not on the watched branch.")
        # Its stage ran beside all of its code, of which the key tells only a part.
        if isinstance(start.definition.cache, CacheInputs) and not any(
            store.repo.contains(tip, giver.base) for tip in (giver.catalog_commit, run.base)
        ):
            raise SfgError("That run began from another branch.")
        stored = store.load(giver.id, entry.tip)
        if why := distrust(store, stored, personal.sealing_keys()):
            raise SfgError(why)
        attempts = stored.state.stage(start.stage).attempts
        return entry._replace(attempt=next(a for a in attempts if a.number == entry.attempt.number))

    def _is_on_watched_branch(self, run: RunRecord) -> bool:
        store = self._store
        return run.home == "remote" or store.repo.contains(
            store.watched_tip_if_any(), run.catalog_commit
        )

    def _take(self, start: Start, entry: Entry) -> Outcome:
        done = entry.attempt
        if done.envelope is None or done.snapshot is None:
            raise SfgError("Its result is gone.")
        envelope, snapshot = _renumbered(done.envelope, start), self._commit(start, done)
        if snapshot != start.input:
            self._guard(start, snapshot)
        self._scan_the_rest(done)
        said = (
            f"[sfg] Taken from the cache. The work is attempt {done.number} in the run "
            f"{entry.run.id}: sfg log {entry.run.id} {start.stage}\n"
        )
        return Outcome(
            state="succeeded",
            source=Source(via="cache", run=entry.run.id, stage=start.stage, attempt=done.number),
            envelope=envelope,
            verify=done.verify,
            exit_code=done.exit_code,
            snapshot=snapshot,
            artifacts=done.artifacts,
            kept=done.kept,
            logs={"log.txt": self._objects.write_blob(said.encode())},
        )

    def _commit(self, start: Start, done: Attempt) -> str:
        """The entry's changes, on this attempt's own input."""
        commits, objects, theirs = self._commits, self._objects, (done.input, str(done.snapshot))
        if (tree := commits.transplanted(*theirs, start.input)) is None:
            raise SfgError("Its changes conflict with this code.")
        snapshot = start.input
        if tree != objects.tree_id(start.input):
            summary = done.envelope.summary if done.envelope else None
            message = commit_message(self._run.id, start.stage, start.attempt, summary)
            message = self._context.redactor.text(message)
            now, author = datetime.now(UTC), self._context.author
            snapshot = objects.write_commit(tree, [start.input], message, now, author)
        is_checked = any(check.type == "checkout_changes" for check in start.definition.verify)
        if is_checked and commits.changed(*theirs) != commits.changed(start.input, snapshot):
            raise SfgError("It would change other files here than its check saw.")
        return snapshot

    def _guard(self, start: Start, snapshot: str) -> None:
        """A merge follows renames, and this machine may know other secrets than that one did."""
        context, commits = self._context, self._commits
        if broken := guards.trespass(commits, start.definition, start.given, snapshot):
            raise SfgError(broken)
        unscanned = context.manifest.secret_scan.allow
        if commits.adds_a_secret(start.input, snapshot, context.redactor, unscanned):
            raise SfgError("A secret is in its changes.")

    def _scan_the_rest(self, done: Attempt) -> None:
        """Reading each file also proves that this clone has it."""
        objects, holds_secret = self._objects, self._context.redactor.is_in
        files = (
            file for tree in (done.artifacts, done.kept) if tree for file in objects.walk(tree)
        )
        named = msgspec.json.encode((done.envelope, done.verify))
        if holds_secret(named) or any(holds_secret(objects.read(file.id)) for _, file in files):
            raise SfgError("A secret is in what it handed on.")


def _renumbered(envelope: Envelope, start: Start) -> Envelope:
    """With the artifacts that it names, its own and earlier stages', where this run has them."""
    folders = [*start.artifacts, artifact_folder(start.stage, start.attempt)]
    here = {folder.split("/")[1]: folder for folder in folders}
    text = msgspec.json.encode(envelope).decode()
    return msgspec.json.decode(
        ARTIFACT_FOLDER.sub(lambda found: here.get(found[1], found[0]), text), type=Envelope
    )
