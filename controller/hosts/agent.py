"""The controller's side of an agent stage, on any host.

The host runs in a worker process, inside the sandbox. So it can hang, crash or be killed at no
cost to the controller, and a run of commands never pays for importing it.
"""

import sys
from contextlib import ExitStack
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sfg.catalog.errors import SfgError
from sfg.catalog.hosts import PROFILES, plugins
from sfg.catalog.reasons import Reason
from sfg.controller.engine.admission import programs
from sfg.controller.engine.attempts import envelopes
from sfg.controller.engine.attempts.host import AttemptError, Ending, Job
from sfg.controller.engine.attempts.processes import Process
from sfg.controller.hosts import equipment, launching, prompt, wire
from sfg.controller.hosts.tunnel import tunnel
from sfg.reconcilers.messages import CONVERSATION

_WORKER = "sfg.controller.hosts.worker"


def run_agent(job: Job) -> Ending:
    briefing = _briefing(job)
    job = equipment.with_catalogs_settings(job)
    endpoint, home, readable = briefing.endpoint, Path(briefing.home), []
    with ExitStack() as stack:
        if not job.stage.network:
            socket = stack.enter_context(tunnel(endpoint))
            readable.append(socket.parent)
            briefing = replace(briefing, endpoint=replace(endpoint, socket=str(socket)))
        process = stack.enter_context(launching.worker(job, _WORKER, endpoint, home, readable))
        listener = _Listener(job, process)
        process.send(msgspec.json.encode(briefing))
        code = process.wait(job.log.write, job.deadline, job.stop, launching.by_line(listener.hear))

    match listener.last_word:
        case wire.Emitted(fields):
            try:
                return Ending(envelopes.accept(fields, job.stage, job.shelf, briefing.exchanges))
            except envelopes.RefusedEnvelopeError as error:
                raise AttemptError(Reason.INVALID_ENVELOPE, str(error)) from None
        case wire.Waits(question):
            return Ending(waits=True, question=question)
        case wire.GaveUp(reason, message, retry_after):
            message = launching.with_advice(job, reason, message)
            raise AttemptError(Reason(reason), message, retry_after)
    raise launching.crash(job, code)


def _briefing(job: Job) -> wire.Briefing:
    """Also lays out the scratch folder for the worker."""
    host, brief = str(job.stage.agent), job.start.brief
    try:
        profile = job.manifest.profile(host)
        if lack := programs.missing_client(host, job.manifest):
            raise SfgError(lack)
    except SfgError as error:
        raise AttemptError(Reason.MISSING_HOST, str(error)) from None
    endpoint = equipment.endpoint(job.stage.model, host, job.manifest)
    logs, home = job.scratch / "logs", job.scratch / "host"
    for folder in (logs, home):
        folder.mkdir()
    own = "acp" if profile is PROFILES["acp"] else host
    briefing = wire.Briefing(
        host=host,
        adapter=f"{__package__}.clients.{own}:Client" if own in PROFILES else plugins()[host],
        python_path=sys.path[1:],
        command=programs.client_of(host, job.manifest),
        env=equipment.client_environment(host, job.manifest, endpoint),
        endpoint=endpoint,
        servers=equipment.servers(job),
        stage=job.stage.written(),
        instructions=prompt.instructions(job, equipment.skill(job)),
        task=prompt.first_message(job),
        continuation=prompt.continuation(job) if brief.resumption else None,
        reply=brief.resumption.reply if brief.resumption else None,
        exchanges=brief.exchanges,
        conflicts=job.start.given.conflicts,
        run_folder=str(job.shelf.run_folder),
        artifact_prefix=job.shelf.prefix,
        home=str(home),
        library=str(job.library),
        conversation_file=str(logs / CONVERSATION),
        silence_seconds=job.manifest.retries.silence_ms / 1000,
    )
    if job.conversation is not None:
        (logs / CONVERSATION).write_bytes(job.conversation)
    if not (brief.resumption and brief.resumption.same_attempt):
        told = briefing.continuation or briefing.task
        (logs / "prompt.md").write_text(prompt.document(briefing.instructions, told), "utf-8")
    return briefing


class _Listener:
    def __init__(self, job: Job, process: Process) -> None:
        self._job, self._process = job, process
        self.last_word: wire.LastWord | None = None

    def hear(self, line: bytes) -> None:
        message = msgspec.json.decode(line, type=wire.Message)
        if isinstance(message, wire.Called):
            self._job.line.report(message.usage)
        elif not isinstance(message, wire.MayCall):
            self.last_word = message
        elif not self._process.ending:
            is_allowed = self._job.line.may_call(self._job.deadline)
            self._process.send(wire.ALLOWED if is_allowed else wire.REFUSED)
