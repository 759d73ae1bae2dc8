"""`sfg show`: a stage's envelope, checks or artifact."""

from sfg.controller.cli import render
from sfg.controller.cli.terminal import say, say_content, say_json, warn
from sfg.gitstore import queries
from sfg.gitstore.store import Store


def show(
    store: Store,
    run_id: str,
    stage_id: str | None,
    name: str | None,
    number: int | None,
    *,
    checks: bool,
    as_json: bool,
) -> None:
    stored = store.load(run_id)
    if stage_id is None and (checks or number is not None):
        warn(f"--checks and --attempt need a stage, and are ignored: sfg show {run_id} STAGE …")
    if stage_id is None:
        say_json({stage.id: stage.envelope for stage in queries.stages_in_order(store, stored)})
        return
    if name is None and (address := queries.artifact_address(stage_id)):
        stage_id, named, name = address
        number = number if named is None else named
    attempt = queries.find_attempt(queries.find_stage(store, stored, stage_id), number)
    if checks:
        verify = queries.checks_of(stage_id, attempt)
        say_json(verify) if as_json else say(*render.checks(verify))
    elif name is not None:
        content = queries.artifact(store, stage_id, attempt, name)
        say_json(queries.as_json_content(name, content)) if as_json else say_content(content)
    else:
        say_json(queries.envelope_of(stage_id, attempt))
