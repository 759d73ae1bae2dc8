"""Putting a trigger's request to admission, and keeping the trigger's record."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import lru_cache

from msgspec.structs import replace

from sfg.catalog.catalog import Catalog
from sfg.catalog.document import Node, Scalar
from sfg.catalog.errors import NotFoundError, SfgError
from sfg.catalog.submission import from_node
from sfg.catalog.text import listing, one_line, suggestion
from sfg.catalog.trigger import Declared, declared_in
from sfg.controller.engine.admission.backlog import mark_if_safe
from sfg.controller.engine.admission.intake import Intake, Verdict
from sfg.controller.engine.attempts.environment import known_secrets
from sfg.controller.engine.machine import personal
from sfg.controller.engine.remote.sync import MOST_RACES, Sync
from sfg.controller.sources.feed import Event
from sfg.gitstore import triggers
from sfg.gitstore.codec import encode_over
from sfg.gitstore.records import Origin
from sfg.gitstore.redaction import SHORTEST_CERTAIN, Redactor
from sfg.gitstore.refs import LostRaceError, Update
from sfg.gitstore.store import Store
from sfg.gitstore.trigger_records import Firing, Problem, TriggerRecord
from sfg.gitstore.triggers import Kept
from sfg.reconcilers import trigger as rules


class Firer:
    """Turns a trigger and its event into a run. For one thread."""

    def __init__(self, store: Store, sync: Sync, intake: Intake) -> None:
        self.store, self._sync, self._intake = store, sync, intake
        self._declared_at = lru_cache(1)(lambda tip: declared_in(intake.catalog(tip)))
        self._problems: dict[str, str | None] = {}

    @property
    def catalog(self) -> Catalog:
        """Always the watched branch's: what nobody has merged must not run."""
        return self._intake.catalog(self.store.watched_tip())

    def declared(self) -> list[Declared]:
        return self._declared_at(self.store.watched_tip())

    def live(self, name: str) -> Declared:
        known = {declared.id: declared for declared in self.declared()}
        if (found := known.get(name)) is None:
            hint = suggestion(name, known) or " Only those on the watched branch count."
            raise NotFoundError(f"There is no trigger `{one_line(name, 80)}`.{hint}")
        if found.errors:
            raise SfgError("\n".join([f"{name} cannot fire:", *map(str, found.errors)]))
        if found.live is None:
            raise SfgError(f"{name} is disabled. Commit `enabled: true` in {found.path}.")
        return found

    def get_ready(self) -> None:
        """A run's id keeps an event from running twice only if all earlier runs are known."""
        store, sync = self.store, self._sync
        if store.remote and not sync.can_reach():
            sync.fetch()
        if obstacle := sync.obstacle():
            raise SfgError(obstacle)
        if not mark_if_safe(store, sync):
            raise SfgError("No trigger fires until `sfg reconcile` has settled older requests.")

    def redactor(self, declared: Declared) -> Redactor:
        known = known_secrets(self.store.repo, self.catalog.manifest)
        config = declared.live.config if declared.live else None
        own = personal.variables().get(config.secretRef, "") if config else ""
        return known.plus([own] if len(own) >= SHORTEST_CERTAIN else [])

    def judge(
        self,
        declared: Declared,
        run_id: str,
        event: Event | None = None,
        author: str | None = None,
        task: Node | None = None,
    ) -> Verdict:
        trigger, store = declared.trigger, self.store
        assert trigger is not None
        if task is not None and trigger.has_task:
            raise SfgError(f"{trigger.id} has a task of its own, and takes no other.")
        if task is None and event is None and not trigger.has_task:
            raise SfgError(f"{trigger.id} has no task of its own. Give it one.")
        redactor = self.redactor(declared)
        data = redactor.value(event.data) if event else None
        fields = rules.request(trigger, data, event.supplies if event else {})
        if task is not None:
            # As it was typed, unless that would put a secret in a commit.
            fields["task"] = (
                task if (clean := redactor.value(task.data())) == task.data() else clean
            )
        sender = one_line(event.sender, 200) if event and event.sender else author
        origin = Origin(route="trigger", author=sender, path=declared.path)
        # A fault in what the file says is the catalog's, and so can be mended.
        own = {"pipeline", *trigger.request, *["task"] * trigger.has_task}
        fields |= {key: Node.of(fields[key], declared.path) for key in own}
        fields["event"] = Scalar("", data)  # In one piece: a node for each value is slow.
        submission = from_node(run_id, Node.of(fields, "(event)"))
        return self._intake.judge(
            submission, origin, store.watched_tip(), self._sync.home, for_others=True
        )

    def fire(self, declared: Declared, run_id: str, event: Event | None = None) -> bool:
        """False if that run is there already, whoever made it."""
        for _ in range(MOST_RACES):
            if self.store.record(run_id) is not None:
                return False
            verdict = self.judge(declared, run_id, event)
            if rules.must_wait(verdict.run):
                raise SfgError(
                    f"Its run cannot start ({verdict.run.reason}): {verdict.run.message}"
                )
            try:
                self._intake.record(verdict._replace(run=rules.as_final(verdict.run)))
            except LostRaceError:
                continue
            return True
        raise LostRaceError(f"Others keep writing before {run_id} can be recorded.")

    def keep(
        self, kept: Kept, record: TriggerRecord, subject: str, fired: Sequence[str] = ()
    ) -> None:
        """By compare-and-swap. With nothing new, nothing is written."""
        store, now = self.store, datetime.now(UTC)
        if fired:
            record = replace(record, last=Firing(run=fired[-1], at=now))
            subject = f"Fire {listing(fired, 3)}"
        if record == kept.record:
            return
        before = store.objects.file(kept.tip, triggers.FILE) if kept.tip else None
        tree = store.objects.write_tree({triggers.FILE: encode_over(before, record)}, kept.tip)
        commit = store.objects.write_commit(tree, [kept.tip] if kept.tip else [], subject, now)
        ref = triggers.ref_of(store, record.id)
        if store.remote is None:
            self._sync.refs.update([Update(ref, kept.tip, commit)])
            return
        with self._sync.reaching(f"the trigger {record.id}") as mirror:
            if (theirs := store.on_remote(ref)) not in (None, kept.tip):
                raise LostRaceError(f"Another writer moved {ref}.")
            mirror.push([Update(ref, theirs, commit)])
            mirror.set_refs({ref: commit})

    def note_firing(self, name: str, run_id: str) -> None:
        self._amend(name, lambda record: record, "", [run_id])

    def note_problem(self, name: str, message: str | None) -> None:
        """Only when it changes for this controller: two that differ must not take turns."""
        if self._problems.get(name, "") == message:
            return
        problem = Problem(message=message, since=datetime.now(UTC)) if message else None

        def change(record: TriggerRecord) -> TriggerRecord:
            is_known = record.problem is not None and record.problem.message == message
            return record if is_known else replace(record, problem=problem)

        self._amend(name, change, f"Fail: {one_line(message)}" if message else "Work again")
        self._problems[name] = message

    def _amend(
        self,
        name: str,
        change: Callable[[TriggerRecord], TriggerRecord],
        subject: str,
        fired: Sequence[str] = (),
    ) -> None:
        for _ in range(MOST_RACES):
            kept = triggers.kept(self.store, name)
            try:
                self.keep(kept, change(kept.record), subject, fired)
            except LostRaceError:
                continue
            return
