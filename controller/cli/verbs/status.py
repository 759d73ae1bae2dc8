"""`sfg status`: straight from git, with no controller."""

import sys
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import asdict

from sfg.catalog.text import one_line, printable
from sfg.controller.cli import render
from sfg.controller.cli.opening import keeping_up
from sfg.controller.cli.terminal import paint, say, say_json, warn
from sfg.gitstore import queries, standing
from sfg.gitstore.store import Store

_REFRESH_SECONDS = 0.5


class Page(NamedTuple):
    lines: list[str]
    data: dict[str, object]
    notices: Sequence[str] = ()
    """For stderr, beside JSON."""
    final: bool = False


def status(
    store: Store, run_id: str | None, *, waiting: bool, watch: bool, every: bool, as_json: bool
) -> None:
    def make() -> Page:
        if waiting:
            return _with_remote(store, _waiting_page(store, run_id))
        return _with_remote(store, _run_page(store, run_id) if run_id else _overview(store, every))

    if watch:
        with keeping_up(store) as fetch:
            _watch(fetch, make, as_json)
    elif as_json:
        say_json((page := make()).data)
        for notice in page.notices:
            warn(notice)
    else:
        say(*make().lines)


def _with_remote(store: Store, page: Page) -> Page:
    if (view := standing.view(store)) is None:
        return page
    lines = [*page.lines, "", render.freshness(view), *render.unshared(view)]
    return page._replace(lines=lines, data=page.data | {"remote": view})


def _run_page(store: Store, run_id: str) -> Page:
    run = queries.run_detail(store, run_id)
    return Page(render.run_page(run), asdict(run), final=run.ended_at is not None)


def _waiting_page(store: Store, run_id: str | None) -> Page:
    from sfg.controller.cli.verbs.agents import transcripts
    from sfg.gitstore.sessions.reader import Sessions

    runs, unreadable = queries.waiting(store, run_id)
    lines = [line for run in runs for line in ("", render.headline(run), *render.questions(run))]
    gates = [gate for run in runs for gate in run.gates if gate.state == "open"]
    approvals = [] if run_id else Sessions(store).approvals()
    lines += (line for asked in approvals for line in ("", *transcripts.question(asked)))
    gates += (asked["gate"] for asked in approvals)
    lines = lines[1:] or ["Nothing waits for a person."]
    lines += (f"{paint('note', 'yellow')}: {one_line(why, 600)}" for why in unreadable.values())
    return Page(lines, {"runs": runs, "waiting": gates}, list(unreadable.values()))


def _overview(store: Store, with_archive: bool) -> Page:
    runs, notices, has_older = queries.overview(store, with_archive=with_archive)
    first = (
        f"No runs yet. Commit a request under {store.layout.runs[0]}/, or try `sfg run PIPELINE`."
    )
    if store.remote and store.fetched_at() is None:
        first = "No runs here yet."
    lines = render.runs_table(runs, homes=store.remote is not None) if runs else [printable(first)]
    lines += [paint("Older runs are in the archive: sfg status --all", "dim")] * has_older
    remarks = [("drift", run.drift) for run in runs if run.drift] + [("note", n) for n in notices]
    if remarks:
        lines += [
            "",
            *(f"{paint(label, 'yellow')}: {one_line(text, 600)}" for label, text in remarks),
        ]
    if any(run.state == "waiting" for run in runs):
        lines += ["", "`sfg status --waiting` lists the questions, and how to answer them."]
    return Page(lines, {"runs": runs}, notices)


def _watch(fetch: Callable[[], None], make: Callable[[], Page], as_json: bool) -> None:
    """Redraw on a terminal. Elsewhere, print again whenever something has changed."""
    from sfg.controller.cli.screen import Screen

    shown = None
    with Screen(enabled=sys.stdout.isatty() and not as_json) as screen:
        while True:
            fetch()
            page = make()
            news = {key: value for key, value in page.data.items() if key != "remote"}
            if screen.enabled:
                screen.draw(page.lines.copy)
            elif news != shown and as_json:
                say_json(page.data)
            elif news != shown:
                say(*page.lines, "")
            if page.final:
                break
            shown = news
            time.sleep(_REFRESH_SECONDS)
    if screen.enabled:
        say(*page.lines)
