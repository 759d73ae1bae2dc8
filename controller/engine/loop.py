"""The controller: observe, let each run's driver decide and act, wait for news, and again."""

import contextlib
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from queue import Empty, SimpleQueue

from sfg.catalog.errors import SfgError
from sfg.catalog.manifest import Concurrency
from sfg.controller.engine.admission.intake import Intake
from sfg.controller.engine.attempts.collection import is_disk_full
from sfg.controller.engine.attempts.host import Host
from sfg.controller.engine.driver import Driver, Room, check_conversations
from sfg.controller.engine.executor import News
from sfg.controller.engine.executors import Executors
from sfg.controller.engine.fitness import Fitness
from sfg.controller.engine.housekeeping import Housekeeping
from sfg.controller.engine.intents import Forge, Intent, Intents
from sfg.controller.engine.observer import Observer
from sfg.controller.engine.remote import refusals
from sfg.controller.engine.remote.sync import Sync, syncing
from sfg.controller.engine.sealing import Doubts, missing_secret, vouched_for
from sfg.controller.engine.slots import Slots
from sfg.gitstore.codec import UnreadableRecordError
from sfg.gitstore.holders import Holder
from sfg.gitstore.objects import ObjectError
from sfg.gitstore.records import RunRecord, Usage
from sfg.gitstore.refs import LostRaceError
from sfg.gitstore.remote import RemoteError
from sfg.gitstore.retention import erased
from sfg.gitstore.store import Store
from sfg.gitstore.views import day_of
from sfg.reconcilers import recipes
from sfg.reconcilers.request import Backlog
from sfg.reconcilers.run import PATIENCE, wants_a_controller

_BUSY_LOOK_SECONDS = 0.5
# An idle `watch` is woken by the file system. The timer is for the events that get lost.
_IDLE_LOOK_SECONDS = 5.0


class Controller:
    def __init__(
        self,
        store: Store,
        sync: Sync,
        observer: Observer,
        host: Host,
        backlog: Backlog | None,
        labels: Collection[str],
    ) -> None:
        self._store, self._repo, self.sync = store, store.repo, sync
        self._observer, self.labels = observer, labels
        self.holder = Holder(store.repo)
        """For the next run that is taken. Each has its own, which dies when the run is left."""
        self.intake = Intake(store, sync, observer, backlog, labels)
        self._intents = Intents(store, sync, self.intake, observer)
        self.doubts = Doubts(store)
        self._fitness = Fitness(store, sync, observer, labels)
        self._housekeeping = Housekeeping(store, sync, self._runs_to_keep)
        self._news: SimpleQueue[News | None] = SimpleQueue()
        self._executors = Executors(store, host, self._news.put, observer.notice)
        self._drivers: dict[str, Driver] = {}
        self._unfit: set[str] = set()
        """Runs that are taken only to record what people have asked."""
        self._runs: dict[str, RunRecord] = {}
        self._purged_today = Usage()
        self._only: str | None = None
        self._handed: list[Intent] = []
        self._uses_remote = store.remote is not None
        self.branch = store.branch or self._repo.current_branch()
        self._limits = Concurrency.model_construct()
        self._next_look = 0.0
        self.forges: list[Forge] = []
        self.slots: Slots | None = None
        """The limit that it shares with other projects' controllers."""
        self.fault: SfgError | None = None
        """What spoilt the last look, which it outlived."""
        self.has_looked = False
        self.leaving = threading.Event()
        """Set by `stop`, for other threads to wait on."""

    def reconcile(self) -> None:
        """Work until nothing can move."""
        self._work(forever=False)

    def watch(self) -> None:
        """Work, and wait for more, until `stop`."""
        from sfg.controller.engine.watcher import watching

        with watching(self._store, self.wake):
            self._work(forever=True)

    def drive(self, run_id: str, news: Sequence[Intent] = ()) -> None:
        """Work on that run alone, until it ends or needs a person."""
        self._only, run = run_id, self._store.record(run_id)
        self._handed = list(news)
        self._uses_remote &= run is None or run.home == "remote"
        self._work(forever=False)

    def wake(self) -> None:
        """Look at the repository now. Safe in any thread, and in a signal handler."""
        self._news.put(None)

    def stop(self) -> None:
        """Call off the attempts, keep their work and release the runs. As safe as `wake`."""
        self.leaving.set()
        self.sync.hurry()
        self.wake()

    def close(self) -> None:
        for forge in self.forges:
            forge.close()
        self._executors.close()
        self.holder.close()
        if self.slots:
            self.slots.leave(self.wake)

    @property
    def stopping(self) -> bool:
        return self.leaving.is_set()

    @property
    def runs_in_hand(self) -> int:
        return len(self._drivers)

    @property
    def trouble(self) -> SfgError | None:
        """What keeps remote runs from going on."""
        obstacle = self.sync.obstacle() or (
            missing_secret(self._store) if self._uses_remote else None
        )
        return (
            self.sync.trouble
            or self._executors.trouble
            or (SfgError(obstacle) if obstacle else None)
        )

    @property
    def forge_trouble(self) -> SfgError | None:
        return next(filter(None, (forge.trouble for forge in self.forges)), None)

    @property
    def _patience(self) -> timedelta:
        """Someone who drives one run wants its end, and so waits out even a usage limit."""
        return timedelta.max if self._only else PATIENCE

    def _work(self, *, forever: bool) -> None:
        try:
            self._observe()
            self.has_looked = True
            while True:
                made_room = self._advance()
                if self._uses_remote:
                    self.sync.push_if_due(now=not self._drivers)
                    for run_id in set(self.sync.refused()) - self._drivers.keys():
                        refusals.fail_if_final(self._store, self.sync, self._observer, run_id)
                if not made_room:
                    self._tidy()
                    if self._drivers or (forever and not self.stopping):
                        self._wait()
                    elif self.stopping or not self.sync.gives_second_chance():
                        return
                    else:
                        self._next_look = 0
                if time.monotonic() >= self._next_look and not self.stopping:
                    self._observe_again(tolerant=forever or bool(self._drivers))
        except (SfgError, OSError) as error:
            if is_disk_full(error):
                advice = "Free some, and `sfg reconcile` carries on from here."
                raise SfgError(f"No space left on device. {advice} ({error})") from None
            raise
        finally:
            while self._drivers:
                self._drivers.popitem()[1].close()

    def _observe_again(self, *, tolerant: bool) -> None:
        """A passing fault, such as a branch that is gone for now, must not end work in hand."""
        self._next_look = time.monotonic() + _BUSY_LOOK_SECONDS
        try:
            self._observe()
            self.fault = self.trouble or self.forge_trouble
        except SfgError as error:
            if not tolerant:
                raise
            self.fault = error
        if tolerant and self.fault:
            self._observer.notice(str(self.fault))

    def _observe(self) -> None:
        tip = self._watched_tip()
        self._next_look = time.monotonic() + _BUSY_LOOK_SECONDS
        intents = self._intents.gather(tip, self._only)
        self._runs, unreadable = self._store.runs()
        for problem in unreadable.values() if self._only is None else ():
            self._observer.notice(problem)
        self._housekeeping.clear_up(self._runs)
        ours = [run for run in self._runs.values() if self._only in (None, run.id)]
        handed, self._handed = self._handed, []
        shown = vouched_for(self._store, ours)
        for intent in [*handed, *(i for forge in self.forges for i in forge.exchange(shown))]:
            intents.setdefault(intent.entry.run, []).append(intent)
        for run_id in {r.id for r in ours if r.awaits_delivery} - {r.id for r in shown}:
            self._observer.notice(f"{run_id} is not delivered: no seal holds. See `sfg verify`.")
        now = datetime.now(UTC)
        self._purged_today = erased.spent_today(self._store, now)
        asked_of = [run_id for run_id in intents if run_id not in unreadable]
        for run in self._store.with_folded(self._runs, asked_of).values():
            if self._only not in (None, run.id):
                continue
            has_room = len(self._drivers) < self._limits.runs
            wanted = run.id in intents or (
                has_room and wants_a_controller(run, now, self._patience)
            )
            if wanted and run.id not in self._drivers:
                limits_from = tip if tip and not self._only else run.catalog_commit
                self._take(run.id, limits_from, is_asked=run.id in intents)
            if driver := self._drivers.get(run.id):
                driver.hear(intents.get(run.id, ()))
        if not self._drivers:
            self._next_look = time.monotonic() + _IDLE_LOOK_SECONDS
        if self._uses_remote:
            self._next_look = min(self._next_look, self.sync.next_due)

    def _watched_tip(self) -> str | None:
        """One run can be driven where there is no watched branch. Taking requests in needs one."""
        store = self._store
        if self._uses_remote:
            self.sync.fetch_if_due()
        tip = store.watched_tip_if_any(self.branch)
        if tip is None and self._only is None and not store.remote:
            store.watched_tip(self.branch)  # For its message.
        if self._uses_remote:
            self.sync.heed(self.intake.catalog(tip or self._repo.head()).manifest.sync)
        return tip

    def _take(self, run_id: str, limits_from: str, *, is_asked: bool) -> None:
        """Begin to drive a run that nobody holds. Its first commit is the claim."""
        store, holder = self._store, self.holder
        try:
            if not self._fitness.may_take(run_id, holder.lease):
                return
            stored = store.load(run_id)
            run = stored.state.run
            if run.lease != holder.lease and store.is_held(run):
                return
            if why := self.doubts.about(stored):
                self._leave_alone(run_id, why)
                return
            plan = store.plan(stored)
            manifest = self.intake.catalog(run.catalog_commit).manifest
            check_conversations(store, stored.state)
        except (UnreadableRecordError, ObjectError) as error:
            self._observer.notice(f"The run {run_id} is left alone. {error}")
            return
        self._unfit.discard(run_id)
        is_fit = self._fitness.can_work_on(run, plan, manifest)
        if not (is_fit and self._executors.is_ready(run, manifest)):
            self._unfit.add(run_id)
            if not is_asked:
                return
        self._limits = self.intake.catalog(limits_from).manifest.concurrency
        executor = partial(self._executors.make, run, plan, manifest, holder.lease.holder)
        self.holder = Holder(self._repo)
        self._drivers[run_id] = Driver(
            store, self.sync, self._observer, holder, stored, plan, manifest, executor
        )

    def _leave_alone(self, run_id: str, why: str) -> None:
        if self._only:
            raise SfgError(f"The run {run_id} cannot go on here. {why}")
        self._observer.notice(f"The run {run_id} is left alone. {why}")

    def _advance(self) -> bool:
        """Give each run a turn, oldest first. True if one left, and so made room for another."""
        made_room, most = False, self._limits.stages
        allowed = self.slots.claim(self.wake, self._busy(), most) if self.slots else most
        for place, driver in enumerate(list(self._drivers.values())):
            before = driver.stored
            try:
                driver.advance(self._room_for(driver, place, allowed))
            except (LostRaceError, RemoteError):
                made_room = True
            else:
                self._runs[driver.run.id] = driver.run
                self._housekeeping.has_written |= driver.stored is not before
                if self.stopping and driver.busy:
                    driver.executor.stop()
                if driver.held:
                    continue
                made_room |= driver.stored is not before
                if driver.stored is not before:
                    self.sync.expect_news()
            self._drivers.pop(driver.run.id).close()
        if self.slots:
            busy = self._busy()
            self.slots.settle(self.wake, busy, waits=bool(self._drivers) and allowed <= busy < most)
        if made_room:
            self._next_look = 0
        return made_room

    def _busy(self) -> int:
        return sum(driver.busy for driver in self._drivers.values())

    def _room_for(self, driver: Driver, place: int, allowed: int) -> Room:
        today = str(day_of(datetime.now(UTC)))
        days = (run.totals.by_day for run in self._runs.values() if run.id != driver.run.id)
        teachers = (run for run in self._runs.values() if run.recipes)
        believed = vouched_for(self._store, teachers)
        is_willing = not self.stopping and driver.run.id not in self._unfit
        return Room(
            may_work=is_willing and (driver.held or place < self._limits.runs),
            slots=max(allowed - self._busy(), 0),
            patience=self._patience,
            others_today=sum(
                (spent[today] for spent in days if today in spent), self._purged_today
            ),
            recipes=recipes.known_to(driver.run, believed),
        )

    def _wait(self) -> None:
        now = datetime.now(UTC)
        alarms = [
            (d.run.wake_at - now).total_seconds() for d in self._drivers.values() if d.run.wake_at
        ]
        timeout = min(
            [self._next_look - time.monotonic(), *(alarm for alarm in alarms if alarm > 0)]
        )
        with contextlib.suppress(Empty):
            self._hear(
                self._news.get(timeout=_BUSY_LOOK_SECONDS if self.stopping else max(timeout, 0))
            )
            while True:
                self._hear(self._news.get_nowait())

    def _hear(self, news: News | None) -> None:
        if news is None:
            self._next_look = 0
        elif isinstance(news.event, Exception):
            raise news.event
        elif driver := self._drivers.get(news.run_id):
            driver.tell(news.event)

    def _tidy(self) -> None:
        self._housekeeping.fold_if_due(self._runs, is_lull=not (self._drivers or self.stopping))
        if not self._drivers:
            self._housekeeping.pack()

    def _runs_to_keep(self) -> int:
        commit = self._store.watched_tip_if_any(self.branch) or self._repo.head()
        return self.intake.catalog(commit).manifest.keep_runs


@contextlib.contextmanager
def controller(
    store: Store,
    observer: Observer,
    host: Host,
    backlog: Backlog | None = None,
    labels: Collection[str] = (),
) -> Iterator[Controller]:
    store.repo.git.check_version()
    with syncing(store, observer.notice) as sync:
        made = Controller(store, sync, observer, host, backlog, labels)
        with contextlib.closing(made):
            yield made
