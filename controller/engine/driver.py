"""Driving one run: ask the reconciler, record its answer in one commit, then act on it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from sfg.catalog.manifest import Manifest
from sfg.catalog.plan import Plan
from sfg.controller.engine.executor import Executor
from sfg.controller.engine.intents import Intent
from sfg.controller.engine.machine.personal import sealing_keys
from sfg.controller.engine.observer import Observer
from sfg.controller.engine.remote.sync import Sync
from sfg.controller.engine.remote.tether import BranchRefusedError, Tether
from sfg.gitstore import checkout, code, decisions
from sfg.gitstore.answers import RefusedAnswerError
from sfg.gitstore.codec import UnreadableRecordError
from sfg.gitstore.holders import Holder
from sfg.gitstore.inbox_records import OrderEntry
from sfg.gitstore.records import Delivery, Merged, Recipe, RunRecord, RunState, Usage
from sfg.gitstore.refs import LostRaceError
from sfg.gitstore.remote import RemoteError
from sfg.gitstore.signing.approvers import NoRosterError
from sfg.gitstore.store import Letter, Store, Stored
from sfg.gitstore.writer import Writer
from sfg.reconcilers import messages as m
from sfg.reconcilers import sharing
from sfg.reconcilers.run import decide


class Room(NamedTuple):
    """What the controller, which knows of the other runs, can offer this one."""

    may_work: bool
    slots: int
    patience: timedelta
    others_today: Usage
    recipes: Mapping[str, Recipe]


class Driver:
    def __init__(
        self,
        store: Store,
        sync: Sync,
        observer: Observer,
        holder: Holder,
        stored: Stored,
        plan: Plan,
        manifest: Manifest,
        executor: Callable[[], Executor],
    ) -> None:
        self._repo, self._writer, self._sync = store.repo, Writer(store, sealing_keys()), sync
        self._store = store
        self._observer, self._holder, self._lease = observer, holder, holder.lease
        self.stored, self._plan, self._manifest = stored, plan, manifest
        self._make_executor = executor
        self._executor: Executor | None = None
        self._merges: dict[tuple[str, ...], Merged] = {}
        self._events: list[m.Event] = []
        self._letters: list[Letter] = []
        self._is_updating = bool(self.run.updating or self.run.updated)
        in_place, is_remote = manifest.isolation == "in-place", self.run.home == "remote"
        self._checkout = checkout.CheckoutLease(store.repo) if in_place else None
        self._tether = Tether(store, sync, self._lease, manifest.sync) if is_remote else None

    @property
    def run(self) -> RunRecord:
        return self.stored.state.run

    @property
    def held(self) -> bool:
        return self.run.lease == self._lease

    @property
    def executor(self) -> Executor:
        if self._executor is None:
            self._executor = self._make_executor()
        return self._executor

    @property
    def busy(self) -> int:
        """How many attempts run, leaving out those whose end has been heard of."""
        running = sum(stage.state == "running" for stage in self.stored.state.stages.values())
        return running - sum(isinstance(event, m.Ended) for event in self._events)

    def tell(self, event: m.Event) -> None:
        self._events.append(event)

    def hear(self, intents: Iterable[Intent]) -> None:
        """For the next decision. An intent's letter leaves the inbox with that decision."""
        for entry, by, letter in intents:
            if letter is not None:
                # Another controller may have used it between the look and the claim.
                if letter in self._letters or self._repo.ref(letter.ref) is None:
                    continue
                self._letters.append(letter)
            if isinstance(entry, Delivery):
                self.tell(entry)
                continue
            if isinstance(entry, OrderEntry):
                self._is_updating |= entry.verb == "update"
                self.tell(m.Ordered(entry, by))
                continue
            try:
                counted = decisions.count(self._store, self.stored, entry, by)
                self.tell(m.Decided(counted.decision, counted.by))
            except (RefusedAnswerError, NoRosterError) as error:
                self.tell(m.Decided(entry, by, str(error)))

    def advance(self, room: Room) -> None:
        room, was = self._narrowed(room), self.run.state
        events, self._events = self._events, []
        letters, self._letters = self._letters, []
        decision = self._decide_with_remote(room, events, letters)
        ends = {event.stage: event for event in events if isinstance(event, m.Ended)}
        for end in ends.values():
            self.executor.recorded(end)
        for action in decision.actions:
            # A permit that was held back must not reach the stage's next attempt.
            if not (isinstance(action, m.Permit) and action.stage in ends):
                self._act(action)
        if self._tether and self.held:
            self._tether.check(self.run.id, self._stop_attempts)
        if self._checkout and self.run.state == "succeeded" != was:
            self._hand_over(self._checkout)

    def _decide_with_remote(
        self, room: Room, events: list[m.Event], letters: list[Letter]
    ) -> m.Decision:
        """Cut off from the remote, a holder still records what its attempts have come to."""
        try:
            if not (self._tether and self._tether.is_cut):
                return self._decide(room, events, letters, offline=False)
        except BranchRefusedError:
            return self._decide_with_remote(room, events, letters)
        except (RemoteError, LostRaceError):
            if not (self._tether and self.held):
                raise
        # What people have asked for stays where it is, and is heard again.
        own = [event for event in events if not isinstance(event, m.Ordered | m.Decided | Delivery)]
        return self._decide(self._narrowed(room), own, [], offline=True)

    def _decide(
        self, room: Room, events: Sequence[m.Event], letters: list[Letter], *, offline: bool
    ) -> m.Decision:
        now, before = datetime.now(UTC), self.stored.state
        situation = m.Situation(
            now=now, manifest=self._manifest, lease=self._lease, offline=offline, **room._asdict()
        )
        decision = decide(self._plan, before, events, situation, self._merge, self._publish)
        if decision.state is before and not letters:
            return decision
        after, durable = decision.state, decision.durable
        step = self._writer.save(self.stored, after, decision.notes, now, letters)
        if self._tether is None:
            self._sync.record([step], durable=durable)
        elif not offline and (letters or self._is_urgent(before, after)):
            self._tether.record(step, durable=durable)
        else:
            is_renewal = after.run.lease_until != before.run.lease_until
            self._sync.record_progress(step, durable=durable, push_soon=offline or is_renewal)
        self.stored = step.stored
        if decision.notes != [sharing.RENEWED]:
            self._observer.recorded(self.stored, decision.notes)
        return decision

    def _is_urgent(self, before: RunState, after: RunState) -> bool:
        return sharing.is_urgent(self._plan, before, after) or self._owes_spend(after.run)

    def _owes_spend(self, run: RunRecord) -> bool:
        on_remote = self._store.record_on_remote(run.id) if self._tether else None
        return on_remote is not None and sharing.owes_spend(run, on_remote, self._manifest.budget)

    def _stop_attempts(self) -> None:
        if self._executor is not None:
            self._executor.stop()

    def _narrowed(self, room: Room) -> Room:
        if self._tether and self.held:
            self._tether.check(self.run.id, self._stop_attempts)
            if self._tether.is_cut:
                self._observer.notice(
                    f"{self.run.id} stops here: its lease on the remote is gone, or nearly."
                )
                return room._replace(may_work=False)
        # A run that works in place needs the checkout to itself, for one attempt at a time.
        if self._checkout is None or not room.may_work:
            return room
        if not self._checkout.take():
            self._observer.notice(f"{self.run.id} waits for the checkout, which another run has.")
            return room._replace(may_work=False)
        return room._replace(slots=min(room.slots, 1 - self.busy))

    def _hand_over(self, lease: checkout.CheckoutLease) -> None:
        run = self.run
        if not (lease.take() and checkout.lay_over(self._repo, str(run.base), str(run.result))):
            self._observer.notice(f"The result of {run.id} could not be put in the checkout.")

    def _merge(self, merge: m.Merge) -> Merged:
        if merge.commits not in self._merges:
            if self._tether and self._repo.is_shallow and self._is_updating:
                with self._sync.reaching() as mirror:
                    mirror.deepen()
            self._merges[merge.commits] = code.merge(self._repo, *merge)
        return self._merges[merge.commits]

    def _publish(self, run: RunRecord) -> m.Published:
        if run.branch is None:
            is_same = code.changes_nothing(self._repo, run)
            return m.Published(False, None if is_same else "it builds on a fork's code")
        if self._tether is not None:
            return self._tether.publish(run)
        return m.Published(*code.publish(self._repo, self._sync.refs, run))

    def _act(self, action: m.Action) -> None:
        match action:
            case m.Start():
                self.executor.start(action)
            case m.Permit(allowed=True) if self._owes_spend(self.run):
                self._observer.notice(
                    f"The agents of {self.run.id} wait until the remote has what they have spent."
                )
                self.tell(m.CallAsked(action.stage))
            case m.Permit():
                self.executor.permit(action)
            case m.Stop():
                self.executor.stop(action.stage)
            case m.Salvage():
                self.executor.salvage(self.stored.state.stages[action.stage])

    def close(self) -> None:
        if self._tether is not None:
            self._tether.close()
        if self._executor is not None:
            stages = self.stored.state.stages.values()
            self._executor.close(all_recorded=all(stage.state != "running" for stage in stages))
        if self._checkout is not None:
            self._checkout.close()
        self._holder.close()


def check_conversations(store: Store, state: RunState) -> None:
    """A clone may have a run's ref without its logs, where the agents' conversations are."""
    # A remote run's logs come with it, unless they are kept off the remote for good.
    for stage in state.stages.values() if state.run.home == "local" else ():
        blob = stage.last.logs.get(m.CONVERSATION) if stage.last else None
        if blob is not None and blob not in store.objects:
            ref = store.log_ref(state.run.id)
            raise UnreadableRecordError(f"This clone lacks its logs: git fetch origin {ref}:{ref}")
