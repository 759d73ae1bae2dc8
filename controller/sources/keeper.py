"""One look at the schedules, or at a feed. Runs come first and cursors after, so none is lost."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta

import tzlocal
from msgspec.structs import replace

from sfg.catalog.errors import SfgError
from sfg.catalog.names import slug
from sfg.catalog.text import one_line
from sfg.catalog.trigger import Config, Declared
from sfg.catalog.trigger_github import GitHubConfig
from sfg.catalog.trigger_mail import MailConfig
from sfg.controller.sources.feed import Batch, Feed, Reading
from sfg.controller.sources.firing import Firer
from sfg.gitstore import triggers
from sfg.gitstore.refs import LostRaceError
from sfg.gitstore.triggers import Kept
from sfg.reconcilers import trigger as rules

Polled = GitHubConfig | MailConfig
_PAUSE = timedelta(seconds=15)


class Keeper:
    """Finds what is due for each trigger, and has the `Firer` start it. For one thread."""

    def __init__(self, firer: Firer, notice: Callable[[str], None]) -> None:
        self.firer, self._store, self._notice = firer, firer.store, notice
        self.troubles: dict[str, str] = {}
        self.has_moved = False
        """Whether the last read moved a cursor. More may then be waiting."""
        self._tip: str | None = None
        self._put_off: dict[str, tuple[str, datetime]] = {}
        """A schedule in trouble is left alone until then, or until the watched branch moves."""

    def feeds(self) -> dict[str, Polled]:
        configs = (d.live.config for d in self.firer.declared() if d.live)
        return {config.feed: config for config in configs if isinstance(config, Polled)}

    def readers(self, feed: str) -> list[Declared]:
        return [d for d in self.firer.declared() if d.live and _feed_of(d.live.config) == feed]

    def open(self, config: Polled, stop: threading.Event) -> Feed:
        if isinstance(config, MailConfig):
            from sfg.controller.sources.mail import MailFeed

            return MailFeed(config, stop)
        from sfg.controller.sources.github import GitHubFeed

        return GitHubFeed(self._store, self.firer.catalog.manifest, config, stop)

    def tick(self, now: datetime) -> None:
        """Fire the slots that are due, and let what is switched off forget its place."""
        tip, known = self._store.watched_tip(), self.firer.declared()
        is_new, self._tip = tip != self._tip, tip
        for declared in [*known, *(self._deleted(known) if is_new else ())]:
            failed_at, until = self._put_off.get(declared.id, (None, now))
            if declared.errors:
                self._notice(f"The trigger {declared.id} does not fire. {declared.errors[0]}")
            elif failed_at != tip or now >= until:
                is_timed = declared.live is not None and declared.live.kind == "schedule"
                with self._minding(declared, is_its_work=is_timed):
                    self._tick(declared, now)
                if declared.id in self.troubles:
                    self._put_off[declared.id] = tip, now + _PAUSE

    def _deleted(self, known: list[Declared]) -> list[Declared]:
        """A file that cannot be read may be that of any of them."""
        if any(declared.errors for declared in known):
            return []
        gone = triggers.recorded(self._store) - {slug(declared.id) for declared in known}
        return [Declared(name, "", None, []) for name in sorted(gone)]

    def _tick(self, declared: Declared, now: datetime) -> None:
        store, trigger = self._store, declared.live
        kept = triggers.kept(store, declared.id)
        record, appointment, fired = kept.record, None, []
        if not (trigger and isinstance(trigger.config, Polled)):
            record = replace(record, feed=None, cursor=None)
        if trigger and trigger.kind == "schedule" and trigger.schedule:
            # Machines that share a remote must agree on the slots.
            zone = "UTC" if store.remote else tzlocal.get_localzone_name() or "UTC"
            before = store.record(record.last.run) if record.last else None
            appointment, due = rules.look(record.appointment, trigger.schedule, zone, before, now)
            if due is not None:
                fired = [rules.slot_id(trigger, due)]
                self.firer.fire(declared, fired[0])
        subject = f"Due at {appointment.at}" if appointment else "Switch off"
        self.firer.keep(kept, replace(record, appointment=appointment), subject, fired)

    def read(self, name: str, feed: Callable[[], Feed], stop: threading.Event) -> bool:
        """Fire what the feed has for each of its triggers. False if something stands in the way."""
        readers: list[tuple[Declared, Kept]] = []
        readings, self.has_moved = [], False
        ours = self.readers(name)
        for declared in ours:
            with self._minding(declared, is_its_work=False):
                assert declared.live is not None
                kept = triggers.kept(self._store, declared.id)
                cursor = kept.record.cursor if kept.record.feed == name else None
                readers.append((declared, kept))
                readings.append(Reading(declared.live, cursor))
        try:
            batches = feed().read(readings) if readings else []
        except SfgError as error:
            for declared, _ in () if stop.is_set() else readers:
                self.report(declared, error)
            return False
        for (declared, kept), batch in zip(readers, batches, strict=True):
            with self._minding(declared):
                self._take(declared, kept, name, batch)
        return not any(declared.id in self.troubles for declared in ours)

    def _take(self, declared: Declared, kept: Kept, feed: str, batch: Batch) -> None:
        trigger, fired = declared.live, []
        assert trigger is not None
        for event in (event for event in batch.events if rules.matches(trigger, event.data)):
            run_id = rules.event_id(trigger, event.key, event.label)
            fired += [run_id] * self.firer.fire(declared, run_id, event)
        record = replace(kept.record, feed=feed, cursor=batch.cursor)
        self.has_moved |= kept.record.cursor not in (None, batch.cursor)
        self.firer.keep(kept, record, "Move the cursor", fired)

    @contextlib.contextmanager
    def _minding(self, declared: Declared, *, is_its_work: bool = True) -> Iterator[None]:
        """One trigger's trouble is no other's."""
        try:
            yield
            if is_its_work:
                self.troubles.pop(declared.id, None)
                self.firer.note_problem(declared.id, None)
        except LostRaceError:
            pass  # Another controller has seen to it.
        except SfgError as error:
            self.report(declared, error)

    def report(self, declared: Declared, error: SfgError) -> None:
        said = self.firer.redactor(declared).text(str(error))
        message = self.troubles[declared.id] = one_line(said, 1000)
        self._notice(f"The trigger {declared.id}: {message}")
        with contextlib.suppress(SfgError):
            self.firer.note_problem(declared.id, message)


def _feed_of(config: Config | None) -> str | None:
    return config.feed if isinstance(config, Polled) else None
