"""`sfg triggers list` and `fire`."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from sfg.catalog.catalog import Catalog
from sfg.catalog.document import parse
from sfg.catalog.errors import SfgError
from sfg.catalog.findings import Report
from sfg.catalog.text import one_line
from sfg.controller.cli import render, run_request
from sfg.controller.cli.terminal import paint, say, say_json, table
from sfg.controller.operations import inbox
from sfg.gitstore import triggers
from sfg.gitstore.store import Store
from sfg.gitstore.trees import CommitTree
from sfg.gitstore.triggers import TriggerView


def show(store: Store, *, as_json: bool) -> None:
    tip = store.watched_tip_if_any() or store.repo.head()
    found = triggers.views(store, Catalog(CommitTree(store.repo, tip)))
    if as_json:
        say_json({"triggers": found})
    elif not found:
        say("There is no trigger. Commit a NAME.trigger.yaml on the watched branch.")
    else:
        heads = [paint(head, "dim") for head in ("TRIGGER", "PIPELINE", "WHEN", "NEXT", "LAST")]
        say(*table([[*heads, ""], *map(_row, found)]))
        say(*(one_line(f"{t.id}: {error}", 1000) for t in found for error in t.errors))


def _row(trigger: TriggerView) -> list[str]:
    coming = _moment(trigger.next_at) if trigger.enabled else "disabled"
    words = (trigger.id, trigger.pipeline or "-", trigger.when)
    run = one_line(f"{trigger.last_run or ''} {trigger.last_state or ''}")
    coming = render.state("failed") if trigger.errors else coming
    return [*map(one_line, words), coming, _moment(trigger.last_at), run]


def _moment(at: datetime | None) -> str:
    return f"{at.astimezone():%Y-%m-%d %H:%M %Z}" if at else "-"


def fire(
    store: Store,
    ask: run_request.Ask,
    typed_event: str | None,
    labels: Sequence[str],
    *,
    detach: bool,
    as_json: bool,
    key: Path | None,
) -> None:
    """The trigger's id stands in the place of `ask.pipeline`."""
    from sfg.controller.cli import driving
    from sfg.controller.operations import admission
    from sfg.controller.sources.feed import Event
    from sfg.controller.sources.firing import Firer

    admission.check_id(ask.run_id)
    event = Event("", _event(typed_event)) if typed_event is not None else None
    with driving.working(store, as_json, labels=labels) as (running, _):
        firer = Firer(store, running.sync, running.intake)
        firer.get_ready()
        declared, name = firer.live(ask.pipeline), ask.run_id or admission.fresh_id(ask.pipeline)
        is_given = ask.task is not None or ask.goal is not None or ask.inputs
        task = run_request.task_of(firer.catalog, ask) if is_given else None
        verdict = firer.judge(declared, name, event, str(store.repo.user()), task)
        driving.start(store, running, verdict, detach=detach, as_json=as_json, key=key)
        firer.note_firing(declared.id, name)
        if detach:
            return
        running.drive(name)
    driving.insist_on_remote(running)
    driving.see_through(store, name, as_json, labels=labels, key=key)


def _event(typed: str) -> dict[str, Any]:
    inbox.check_encoding(typed)
    node = parse("--event", typed.encode(), report := Report(), "trigger.invalid_event")
    if node is None or report.errors or node.fields is None:
        raise SfgError("""--event takes an object, such as '{"action": "opened"}'.""")
    return dict(node.data())
