"""Announcing, at most once: claim in git, send, and write again only if that went wrong."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import lru_cache

from sfg.catalog.errors import SfgError
from sfg.catalog.manifest import Manifest
from sfg.catalog.notify import Receiver
from sfg.catalog.text import one_line, printable
from sfg.controller.engine.attempts.environment import known_secrets
from sfg.controller.engine.loop import Controller
from sfg.controller.engine.remote.sync import MOST_RACES
from sfg.controller.notifications.errand import Errand
from sfg.controller.notifications.register import Register
from sfg.gitstore.records import Home, RunRecord
from sfg.gitstore.refs import LostRaceError
from sfg.gitstore.sessions.reader import Sessions
from sfg.gitstore.store import Store
from sfg.reconcilers import announcing
from sfg.reconcilers.announcing import News, Outcome

_AT_ONCE = 20
_LONGEST_MESSAGE = 2_000
_REST_SECONDS = 5
_CLOSING_SECONDS, _STOPPING_SECONDS, _TICK_SECONDS = 30, 2, 0.05
_HOMES: tuple[Home, ...] = ("local", "remote")


class Announcer:
    def __init__(self, store: Store, controller: Controller, notice: Callable[[str], None]) -> None:
        self._store, self._controller, self._notice = store, controller, notice
        self._registers = {home: Register(store, controller.sync, home) for home in _HOMES}
        self._project = (store.repo.checkout or store.repo.common_dir).name
        self._sessions = Sessions(store)
        self._gates_at = lru_cache(256)(store.gates)
        self._labels_at = lru_cache(256)(self._read_labels)
        self._errands: dict[str, Errand] = {}
        self._unrecorded: dict[Home, dict[str, Outcome]] = {home: {} for home in _HOMES}
        self._rest_until: dict[str, float] = {}
        """For a receiver, or a home's register, that has just failed."""
        self._manifest, self._runs = Manifest(), list[RunRecord]()

    def look(self, manifest: Manifest, runs: Sequence[RunRecord]) -> None:
        self._manifest, self._runs = manifest, list(runs)
        self._collect([label for label, errand in self._errands.items() if errand.done.is_set()])
        for receiver in manifest.notify:
            if self._is_free(receiver.label) and not self._controller.stopping:
                with self._resting_on_failure(receiver.label):
                    self._announce(receiver)

    def close(self) -> None:
        """A one-shot controller gets no other chance, so it sends what is due before it goes."""
        until = time.monotonic() + _CLOSING_SECONDS
        while self._errands and time.monotonic() < until:
            if self._controller.stopping:
                until = min(until, time.monotonic() + _STOPPING_SECONDS)
            time.sleep(_TICK_SECONDS)
            if any(errand.done.is_set() for errand in self._errands.values()):
                self.look(self._manifest, self._runs)
        self._rest_until.clear()
        self._collect(list(self._errands))

    def _is_free(self, name: str) -> bool:
        return name not in self._errands and time.monotonic() >= self._rest_until.get(name, 0)

    @contextlib.contextmanager
    def _resting_on_failure(self, name: str) -> Iterator[None]:
        try:
            yield
        except (SfgError, OSError) as error:
            self._rest_until[name] = time.monotonic() + _REST_SECONDS
            self._notice(f"Notifications ({name}) are left for later, or for others. {error}")

    def _announce(self, receiver: Receiver) -> None:
        now = datetime.now(UTC)
        news = sorted(self._news_for(receiver, now), key=lambda item: item.at)
        for home, register in self._registers.items():
            ours = [item for item in news if item.home == home]
            for _ in range(MOST_RACES if ours and register.is_at_hand else 0):
                announced = register.at(tip := register.tip)
                due = [item for item in ours if announcing.is_due(item, receiver, announced, now)]
                if not due:
                    break
                from sfg.controller.notifications.outlets import outlet_for  # Slow to import.

                outlet = outlet_for(receiver)
                safe = self._made_safe(due[:_AT_ONCE])
                taken = {announcing.id_of(item, receiver): item for item in safe}
                with contextlib.suppress(LostRaceError):
                    register.write(tip, announcing.claimed(announced, taken, now))
                    wake = self._controller.wake
                    self._errands[receiver.label] = Errand(outlet, self._project, home, taken, wake)
                    return

    def _news_for(self, receiver: Receiver, now: datetime) -> Iterator[News]:
        store = self._store
        for run in self._runs:
            if run.ended_at and run.ended and now - run.ended_at >= announcing.FRESH:
                continue
            with contextlib.suppress(SfgError):  # The loop tells of a run that cannot be read.
                # As with its other settings, a run keeps those that it began with.
                if receiver.label not in self._labels_at(run.catalog_commit):
                    continue
                tip = None if run.ended else store.live_tip(run.id)
                if not store.is_published(run):  # Its own clone has seen to that one.
                    gates = self._gates_at(run.id, tip) if tip else {}
                    yield from announcing.of_run(run, gates.values())
        for state in self._sessions.unfinished() if "approval" in receiver.events else ():
            if state.turn and (gate := state.turn.open_gate):
                yield announcing.of_approval(state.session.id, gate)

    def _read_labels(self, commit: str) -> set[str]:
        return {r.label for r in self._controller.intake.catalog(commit).manifest.notify}

    def _made_safe(self, news: Sequence[News]) -> list[News]:
        """A record is redacted already, but only of the secrets that were known then and there."""
        redact = known_secrets(self._store.repo, self._manifest).text
        return [
            item._replace(
                title=one_line(item.title),
                message=printable(redact(item.message))[:_LONGEST_MESSAGE],
            )
            for item in news
        ]

    def _collect(self, labels: Sequence[str]) -> None:
        for label in labels:
            outcomes = (errand := self._errands.pop(label)).end()
            self._unrecorded[errand.home] |= outcomes
            for name, (fate, problem, pause) in outcomes.items():
                if problem is not None:
                    self._rest_until[label] = time.monotonic() + max(_REST_SECONDS, min(pause, 60))
                    verdict = "was not told" if fate == "failed" else "may not have been told"
                    title = errand.news[name].title
                    self._notice(f"The receiver `{label}` {verdict} that {title}. {problem}")
        for home, outcomes in self._unrecorded.items():
            register = self._registers[home]
            with self._resting_on_failure(home):
                for _ in range(MOST_RACES if outcomes and self._is_free(home) else 0):
                    with contextlib.suppress(LostRaceError):
                        announced, now = register.at(tip := register.tip), datetime.now(UTC)
                        register.write(tip, announcing.settled(announced, outcomes, now))
                        outcomes.clear()
                        break
