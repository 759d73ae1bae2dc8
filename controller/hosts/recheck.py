"""After an update: a stage's earlier work stands, and is put to its checks on the merged code."""

from msgspec.structs import replace

from sfg.catalog.reasons import Reason
from sfg.controller.engine.attempts.host import AttemptError, Ending, Job
from sfg.controller.hosts.command import run_command
from sfg.gitstore.files import restore_files
from sfg.gitstore.records import Attempt, artifact_folder
from sfg.reconcilers.updates import contradiction, runs_again


def recheck(job: Job, earlier: Attempt) -> Ending:
    assert earlier.envelope is not None
    job.log.line(f"[sfg] Checking the work of attempt {earlier.number} on the updated code")
    if runs_again(job.stage, earlier):
        ending = run_command(job)
        now = ending.envelope
        if ending.failure or now is None or now.status != "success":
            return ending
        if why := contradiction(job.stage, earlier.envelope, now):
            message = f"On the updated code {why}: {now.summary}"
            return ending._replace(failure=AttemptError(Reason.VERIFY_FAILED, message))
        return ending
    if earlier.artifacts:
        restore_files(job.repo.objects, earlier.artifacts, job.shelf.own)
    before = artifact_folder(job.start.stage, earlier.number)
    moved = (path.replace(before, job.shelf.prefix, 1) for path in earlier.envelope.artifacts)
    return Ending(replace(earlier.envelope, artifacts=tuple(moved)))
