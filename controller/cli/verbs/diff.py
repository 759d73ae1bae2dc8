"""`sfg diff` of one run, and telling that from a comparison of two."""

import sys

from sfg.catalog.errors import NotFoundError, SfgError
from sfg.catalog.text import printable, suggestion
from sfg.controller.cli import render
from sfg.controller.cli.opening import open_run
from sfg.controller.cli.terminal import paint, say, say_content, say_json, warn
from sfg.gitstore import queries
from sfg.gitstore.changes import Change
from sfg.gitstore.retention import erased
from sfg.gitstore.store import Store


def subject(
    run: str, name: str | None, stage: str | None
) -> tuple[Store, tuple[str, str, str | None] | None]:
    """The store and, if two runs are meant, those and the stage. A stage's name beats a run's."""
    if ".." in run:
        first, _, second = run.partition("..")
        if not (first and second) or stage is not None:
            raise SfgError("To compare two runs: sfg diff RUN_A..RUN_B [STAGE]")
        run, name, stage = first, second, name
    elif name is None or stage is None:
        store = open_run(run)
        if name is None or _is_part(store, run, name):
            return store, None
    open_run(run)
    return open_run(name), (run, name, stage)


def _is_part(store: Store, run_id: str, name: str) -> bool:
    """Whether the name is that of one of the run's stages or gates, and not of another run."""
    if erased.summary(store, run_id) and open_run(name).record(name):
        return False
    stored = store.load(run_id)
    if name not in stored.state.gates and name not in stored.state.stages:
        try:
            queries.find_stage(store, stored, name)
        except NotFoundError as error:
            if store.record(name) or (store := open_run(name)).record(name):
                return False
            queries.check_started(store, name)
            hint = suggestion(name, store.repo.refs(store.run_ref("")))
            raise NotFoundError(f"{error} Nor is there such a run.{hint}") from None
    if sys.stderr.isatty() and store.live_tip(name):
        warn(f"{name} is a run too. To compare the two: sfg diff {run_id}..{name}")
    return True


def diff(
    store: Store,
    run_id: str,
    stage_id: str | None,
    number: int | None,
    *,
    stat: bool,
    as_json: bool,
) -> None:
    if stage_id is None and number is not None:
        warn(f"--attempt needs a stage, and is ignored: sfg diff {run_id} STAGE --attempt {number}")
    change = Change(
        store.repo, *queries.ends_of_change(store, store.load(run_id), stage_id, number)
    )
    if as_json:
        say_json(change.as_json(change.output("--patch")))
    elif stat or not sys.stdout.isatty():
        say_content(change.output(*(["--stat"] if stat else ["--patch", "--binary"])))
    else:
        patch = printable(change.output("--patch").decode(errors="replace"))
        say(*(paint(line, render.DIFF_STYLES.get(line[:1])) for line in patch.splitlines()))
