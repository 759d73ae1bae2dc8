"""The source `email.*`: the new messages of one mailbox, for all of its triggers."""

import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from concurrent import futures
from functools import cache
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from sfg.catalog.errors import SfgError
from sfg.catalog.trigger_mail import MailConfig
from sfg.controller.sources.feed import Batch, Reading, read_cursor
from sfg.controller.sources.mail_server import Connection, Contents
from sfg.gitstore.trigger_records import Cursor
from sfg.reconcilers import mailbox
from sfg.reconcilers.mailbox import Watermark

BATCH = 50
_TICK_SECONDS = 0.25
_GRACE_SECONDS = 2
_LONGEST_PAUSE_SECONDS = 60
_CLOCK_SKEW_SECONDS = 300
T = TypeVar("T")


class MailFeed:
    def __init__(self, config: MailConfig, stop: threading.Event) -> None:
        self._server, self._stop = Connection(config), stop
        self._read_to: int | None = None
        """The UID that every trigger has reached. None while there is more to read."""
        self._pause = 1

    def read(self, readings: Sequence[Reading]) -> list[Batch]:
        self._read_to = None
        return self._unless_stopped(lambda: self._read(readings))

    def wait(self) -> None:
        if (uid := self._read_to) is None:
            return
        try:
            self._unless_stopped(lambda: self._server.wait(uid, self._stop))
            self._pause = 1
        except SfgError:
            # Servers drop idle connections as a matter of course. `read` tells if it is worse.
            self._stop.wait(self._pause)
            self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)

    def close(self) -> None:
        self._server.close()

    def _read(self, readings: Sequence[Reading]) -> list[Batch]:
        configs = [c for r in readings if isinstance(c := r.trigger.config, MailConfig)]
        contents, message = self._server.look(mailbox.REMEMBERED), cache(self._server.message)
        top, batches, is_all = max(contents.last, default=0), [], True
        for reading, config in zip(readings, configs, strict=True):
            mark = self._watermark(reading.cursor, contents)
            due = [*mark.owed, *(self._server.after(mark.uid) if top > mark.uid else ())]
            taken, is_all = due[:BATCH], is_all and len(due) <= BATCH
            found = [there for uid in taken if (there := message(uid))]
            mark = replace(mark, owed=mark.owed[BATCH:])
            mark = mailbox.past(mark, [sighting for sighting, _ in found], _latest_arrival())
            events = [event for _, event in found if config.admits(event.data["from"])]
            batches.append(Batch(events, msgspec.json.decode(msgspec.json.encode(mark))))
        self._read_to = top if is_all else None
        return batches

    def _watermark(self, cursor: Cursor | None, contents: Contents) -> Watermark:
        server, (validity, last) = self._server, contents
        if cursor is None:
            start = Watermark(validity=validity, uid=max(last, default=0))
            return mailbox.past(start, server.survey(last), _latest_arrival())
        mark = read_cursor(cursor, Watermark)
        if mark.validity == validity:
            return mark
        top = max(last, default=0)
        late = server.survey([uid for uid in server.since(mark.arrived) if uid <= top])
        return mailbox.renumbered(mark, validity, top, late)

    def _unless_stopped(self, work: Callable[[], T]) -> T:
        """On a thread that can be left behind, since a server may hang at any point."""
        done, server = futures.Future[T](), self._server

        def run() -> None:
            try:
                done.set_result(work())
            except Exception as error:
                done.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        while not self._stop.is_set():
            with contextlib.suppress(TimeoutError):
                return done.result(_TICK_SECONDS)
        with contextlib.suppress(TimeoutError):
            return done.result(_GRACE_SECONDS)
        server.interrupt()
        self._server = Connection(server.config)
        done.add_done_callback(lambda _: server.close())
        raise SfgError("sfg was stopped.")


def _latest_arrival() -> int:
    return int(time.time()) + _CLOCK_SKEW_SECONDS
