"""Reading an AgentMail inbox: what came while nobody listened, and then its stream."""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from sfg.catalog.connections import Connection
from sfg.catalog.errors import SfgError
from sfg.controller.channels.agentmail import AgentMail, BusyError, Mail
from sfg.controller.channels.directory import Directory
from sfg.controller.channels.reception import Reception, digest
from sfg.gitstore.codec import encode, read_record
from sfg.gitstore.refs import LostRaceError, Refs, Update
from sfg.gitstore.sessions.records import Bookmark
from sfg.gitstore.store import Store

_OVERLAP, _LONGEST_GAP = timedelta(minutes=15), timedelta(hours=24)
BACKOFF_SECONDS = (2, 60)


class InboxReader:
    """For one thread."""

    def __init__(self, store: Store, provider: AgentMail, reception: Reception) -> None:
        self._store, self._provider, self._reception = store, provider, reception
        self._ref = f"{store.prefix}inboxes/{digest(str(provider.settings.inbox).lower())}"

    def follow(self, stop: threading.Event, notice: Callable[[str], None]) -> None:
        least, most = BACKOFF_SECONDS
        pause = least
        while not stop.is_set():
            began = time.monotonic()
            try:
                self._provider.prepare()
                for mail in self._provider.stream(stop):
                    # Catch up only once it has subscribed, so that no mail falls between the two.
                    if mail is None:
                        self.catch_up()
                    else:
                        self._take(mail, datetime.now(UTC))
            except (SfgError, OSError) as error:
                notice(f"{self._provider.connection.id}: {error}")
                pause = least if time.monotonic() - began > most else pause
                asked = error.retry_after if isinstance(error, BusyError) else 0
                stop.wait(max(pause, min(asked, 3600)))
                pause = min(pause * 2, most)

    def catch_up(self) -> None:
        self._provider.prepare()
        now, (was, kept) = datetime.now(UTC), self._bookmark()
        since = max(kept.at, now - _LONGEST_GAP) - _OVERLAP
        taken = [self._take(mail, None) for mail in self._provider.since(since)]
        if was is None or any(taken):
            self._mark(now, None)

    def _take(self, mail: Mail, read_to: datetime | None) -> bool:
        """Whether it is new. In a catch-up, `at` moves only at the end, in case that is cut off."""
        if (key := digest(mail.message_id)) in self._bookmark()[1].seen:
            return False
        if heard := self._provider.heard(mail):
            self._reception.take(Directory(self._store), self._provider, heard)
        self._mark(read_to, key)
        return True

    def _bookmark(self) -> tuple[str | None, Bookmark]:
        if (tip := self._store.repo.ref(self._ref)) is None:
            return None, Bookmark(at=datetime.now(UTC))
        return tip, read_record(self._store.objects, tip, "bookmark.json", Bookmark, self._ref)

    def _mark(self, read_to: datetime | None, key: str | None) -> None:
        (was, kept), now, objects = self._bookmark(), datetime.now(UTC), self._store.objects
        at = read_to or kept.at
        seen = {known: when for known, when in kept.seen.items() if when > at - 2 * _OVERLAP}
        bookmark = Bookmark(at=at, seen=seen | ({key: now} if key else {}))
        tree = objects.write_tree({"bookmark.json": encode(bookmark)})
        commit = objects.write_commit(tree, [], f"Read up to {at}", now)
        # Another reader has then moved it on, and the sessions know what they have had.
        with closing(Refs(self._store.repo)) as refs, suppress(LostRaceError):
            refs.update([Update(self._ref, was, commit)])


class _Stream(NamedTuple):
    connection: Connection
    stop: threading.Event
    thread: threading.Thread


class Streams:
    """A thread for each inbox, on which `follow` runs until its event is set."""

    def __init__(self, follow: Callable[[AgentMail, threading.Event], None]) -> None:
        self._follow = follow
        self._open: dict[str, _Stream] = {}

    def keep(self, wanted: Mapping[str, AgentMail]) -> None:
        """These and no others. One whose connection was edited begins again."""
        for name, stream in list(self._open.items()):
            if name not in wanted or wanted[name].connection != stream.connection:
                stream.stop.set()
            if stream.stop.is_set() or not stream.thread.is_alive():
                self._open.pop(name).thread.join()
        for name in wanted.keys() - self._open.keys():
            stop = threading.Event()
            thread = threading.Thread(target=self._follow, args=(wanted[name], stop))
            self._open[name] = _Stream(wanted[name].connection, stop, thread)
            thread.start()
