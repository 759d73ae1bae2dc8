"""`sfg next` and `sfg notes`: what lies ahead of a run, and what the runs have brought."""

import contextlib
import re

from sfg.catalog.errors import NotFoundError
from sfg.catalog.text import one_line
from sfg.controller.cli.terminal import paint, say, say_json
from sfg.gitstore import merged, queries, views
from sfg.gitstore.records import RunRecord
from sfg.gitstore.store import Store
from sfg.reconcilers.forecast import next_steps


def tell_next(store: Store, run_id: str, *, as_json: bool) -> None:
    queries.check_started(store, run_id)
    stored = store.load(run_id)
    run, letters = stored.state.run, [*store.inbox()[0], *store.outbox()]
    steps = next_steps(
        store.plan(stored) if store.objects.entry(stored.tip, "pipeline.json") else None,
        stored.state,
        is_held=store.is_held(run),
        has_mail=any(letter.entry.run == run_id for letter in letters),
    )
    if as_json:
        say_json({"id": run_id, "state": run.state, "next": steps})
        return
    for step in steps:
        title = " ".join(
            filter(None, (step.action.capitalize(), step.stage and f"at {step.stage}"))
        )
        kind = f" ({step.failure_class})" if step.failure_class else ""
        say(f"{paint(one_line(title), 'bold')}{kind}: {one_line(step.why, 2000)}")
        say(*[f"  {one_line(step.command, 2000)}"] if step.command else [])
        say(*[f"  Then: {', '.join(step.then)}"] if step.then else [])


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
