"""`sfg notes`: release notes from the runs that were merged."""

import contextlib
import re

from sfg.catalog.errors import NotFoundError
from sfg.catalog.text import one_line
from sfg.controller.cli.terminal import say, say_json
from sfg.gitstore import queries, views
from sfg.gitstore.provenance import results as merged
from sfg.gitstore.records import RunRecord
from sfg.gitstore.store import Store


def draft_notes(store: Store, commits: str, *, as_json: bool) -> None:
    found = merged.contents(store, commits)
    runs = [
        {"id": run.id, "pipeline": run.pipeline, "note": _note(store, run)} for run in found.runs
    ]
    others = [{"commit": c.id, "subject": c.message.partition("\n")[0]} for c in found.others]
    if as_json:
        say_json({"runs": runs, "other_commits": others})
        return
    sections = {
        "Changes": [f"- {_markdown(str(run['note']))} (`{run['id']}`)" for run in runs],
        "Other commits": [f"- {_markdown(c['subject'])} ({c['commit'][:7]})" for c in others],
    }
    parts = ["\n".join([f"## {title}", "", *lines]) for title, lines in sections.items() if lines]
    say("\n\n".join(parts) or "That range has no commits.")


def _note(store: Store, run: RunRecord) -> str:
    """A payload's `release_note`, or else the goal."""
    task = (run.request or {}).get("task")
    goal = task.get("goal") if isinstance(task, dict) else None
    with contextlib.suppress(NotFoundError):  # In an archive that is not here.
        stored = store.load(run.id)
        envelopes = (stage.envelope for stage in queries.stages_in_order(store, stored))
        goal = views.release_note(filter(None, envelopes)) or goal or store.plan(stored).task.goal
    return goal or f"A run of {run.pipeline}"


def _markdown(text: str) -> str:
    return re.sub(r"[\\<\[\]]", r"\\\g<0>", one_line(text, 500))
