"""`sfg next`: what lies ahead of a run."""

from sfg.catalog.text import one_line
from sfg.controller.cli.terminal import paint, say, say_json
from sfg.controller.operations.inbox import letters_about
from sfg.gitstore import queries
from sfg.gitstore.store import Store
from sfg.reconcilers.forecast import next_steps


def tell_next(store: Store, run_id: str, *, as_json: bool) -> None:
    queries.check_started(store, run_id)
    stored = store.load(run_id)
    run, letters = stored.state.run, letters_about(store, run_id)
    steps = next_steps(
        store.plan(stored) if store.objects.entry(stored.tip, "pipeline.json") else None,
        stored.state,
        is_held=store.is_held(run),
        has_mail=bool(letters),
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
