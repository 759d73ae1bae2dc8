"""Work that a person has handed in. Its code is in the worktree already."""

from sfg.catalog.reasons import Reason
from sfg.controller.engine.attempts import envelopes
from sfg.controller.engine.attempts.host import AttemptError, Ending, Job
from sfg.gitstore.files import restore_files
from sfg.gitstore.records import Handiwork

ENVELOPE, ARTIFACTS = "envelope.json", "artifacts"


def take_handiwork(job: Job, work: Handiwork) -> Ending:
    objects = job.repo.objects
    if (artifacts := objects.entry(work.parcel, ARTIFACTS)) is not None:
        restore_files(objects, artifacts.id, job.shelf.own)
    job.log.line(f"[sfg] Handed in by {objects.commit(work.parcel).author.name}")
    try:
        fields = envelopes.parse_fields(objects.file(work.parcel, ENVELOPE) or b"")
        return Ending(envelopes.accept(fields, job.stage, job.shelf, job.start.brief.exchanges))
    except envelopes.RefusedEnvelopeError as error:
        raise AttemptError(Reason.INVALID_ENVELOPE, f"Its envelope is refused. {error}") from None
