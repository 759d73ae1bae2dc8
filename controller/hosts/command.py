"""A command stage. Nothing is templated into the command: it reads and writes JSON files."""

from pathlib import Path
from typing import Any

from sfg.catalog.reasons import Reason
from sfg.controller.engine.attempts import envelopes
from sfg.controller.engine.attempts.host import AttemptError, Ending, Job
from sfg.controller.engine.attempts.processes import NOT_FOUND, describe_exit
from sfg.gitstore import files
from sfg.gitstore.codec import encode
from sfg.gitstore.records import Envelope


def run_command(job: Job) -> Ending:
    given, answer = write_input(job), job.scratch / "output.json"
    job.env.update(SFG_INPUT=str(given), SFG_OUTPUT=str(answer))  # Its checks see them too.
    job.log.mark()
    code = job.run(["sh", "-ec", "--", str(job.stage.run)])

    said = job.log.last_line()
    if code != 0:
        return _failed(job, code, said, answer)
    try:
        return Ending(
            _envelope(job, {"status": "success", "summary": said or "Done."} | written(answer)),
            None,
            code,
        )
    except envelopes.RefusedEnvelopeError as error:
        refusal = AttemptError(Reason.INVALID_ENVELOPE, f"Its envelope is refused. {error}")
        return Ending(None, refusal, code)


def _failed(job: Job, code: int, said: str, answer: Path) -> Ending:
    """What it wrote is kept if it is well formed, and cannot make it a success."""
    message = f"The command {describe_exit(code)}" + (f": {said}" if said else ".")
    try:
        envelope = _envelope(job, {"summary": message} | written(answer) | {"status": "failure"})
    except envelopes.RefusedEnvelopeError:
        envelope = Envelope.failure(message)
    reason = Reason.MISSING_PROGRAM if code == NOT_FOUND else Reason.COMMAND_FAILED
    return Ending(envelope, AttemptError(reason, message), code)


def _envelope(job: Job, fields: dict[str, Any]) -> Envelope:
    # Artifacts past a limit are left out here, and fail the attempt when they are collected.
    paths, _ = files.measured(job.shelf.own, files.files_in(job.shelf.own), files.ARTIFACTS)
    return envelopes.accept({"payload": {}, "artifacts": paths} | fields, job.stage, job.shelf)


def write_input(job: Job) -> Path:
    return _write(job, "input.json", _input(job))


def brief_checks(job: Job, envelope: Envelope) -> None:
    """Only once the work has ended, so that it cannot choose what it is checked against."""
    claimed = _write(job, "envelope.json", envelope)
    job.env.update(SFG_INPUT=str(write_input(job)), SFG_ENVELOPE=str(claimed))


def _write(job: Job, name: str, value: object) -> Path:
    files.remove(file := job.scratch / name)  # The stage may have left a link there.
    file.write_bytes(encode(value))
    return file


def _input(job: Job) -> dict[str, object]:
    start = job.start
    return {
        "run": job.run_id,
        "stage": start.stage,
        "attempt": start.attempt,
        "task": job.task.model_dump(include={"id", "goal", "context", "constraints", "input"}),
        "event": job.plan.event,
        "parents": start.parents,
        "reads": start.read,
        "legs": {
            name: {"workstream": leg.workstream, "host": leg.agent}
            for name, leg in ((name, job.plan.definition(name)) for name in start.parents)
            if "~" in name and not leg.clone_of
        },
        "workstream": job.stage.workstream,
        "stages": list(job.plan.by_id),
        "settings": job.plan.settings,
        "base": start.base,
        "commit": start.input,
        "rulings": start.rulings,
        "sent_back": start.sent_back,
        "item": start.item,
        "clones": list(start.parents.values()) if start.joins_clones else None,
        "feedback_loop": start.brief.replay.context if start.brief.replay else None,
        "recovery": start.brief.repair,
        "conflicts": start.given.conflicts,
    }


def written(file: Path) -> dict[str, Any]:
    if file.is_symlink() or not file.is_file() or (size := file.stat().st_size) == 0:
        return {}
    envelopes.check_size(size)
    return envelopes.parse_fields(file.read_bytes())
