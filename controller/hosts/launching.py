"""Starting the worker that a host runs in, for a stage or a chat, and hearing from it."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sfg.catalog.reasons import Reason
from sfg.controller.engine.attempts import logins
from sfg.controller.engine.attempts.host import AttemptError, Job
from sfg.controller.engine.attempts.processes import Process, Sink, describe_exit
from sfg.controller.hosts import equipment
from sfg.controller.hosts.protocol import Endpoint


@contextmanager
def worker(
    job: Job, module: str, endpoint: Endpoint, home: Path, readable: Iterable[Path]
) -> Iterator[Process]:
    """If it has no key, the user's login is lent to it in `home` until the block ends."""
    host = str(job.stage.agent)
    login = job.manifest.profile(host).login
    hosts_own = [Path(path).expanduser() for path in job.manifest.settings_of(host).readable]
    with ExitStack() as stack:
        if login is not None and endpoint.key is None:
            stack.enter_context(logins.lent(login, home, job.log.learn))
        # -P: the worktree is the working directory, and its modules must not shadow the worker's.
        command = (sys.executable, "-P", "-m", module)
        yield job.spawn(command, converse=True, readable=[*hosts_own, *readable])


def by_line(hear: Callable[[bytes], None]) -> Sink:
    """Takes a stream in chunks, and passes on each whole line."""
    partial = b""

    def feed(chunk: bytes) -> None:
        nonlocal partial
        *lines, partial = (partial + chunk).split(b"\n")
        for line in lines:
            hear(line)

    return feed


def with_advice(job: Job, reason: str, message: str) -> str:
    """A worker has only the key, and not where that came from."""
    return f"{message} {equipment.credentials_advice(job)}" if reason == Reason.BAD_KEY else message


def crash(job: Job, exit_code: int) -> AttemptError:
    message = f"The agent's process {describe_exit(exit_code)}. {job.log.last_line()}"
    return AttemptError(Reason.HOST_CRASHED, message.strip())
