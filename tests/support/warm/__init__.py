"""sfg's processes without the wait for their imports, which is most of a short one's time.

A server has done the imports, and forks for each process. The fork takes the caller's arguments,
folder, environment, standard streams and sandbox, and runs the real program. `caller.py` stands
where the executable would. With SFG_TEST_COLD=1, nothing is forked.
"""

import atexit
import contextlib
import os
import random
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest

from sfg.controller.hosts import launching

HERE = Path(__file__).parent
INSTALLED = str(Path(sys.executable).with_name("sfg"))
LANG = "C.UTF-8"
_SERVICES = ("watch", "web", "mcp")
_HELPERS = (
    *("hosts.worker", "agents.worker", "devteam"),
    *("cli.background", "operations.eval_process", "tools.probe"),
)
_PYTHON = """\
#!/bin/sh
case "$1 $2 $3" in {patterns})
  [ -L {switch} ] && exec {caller} "$@"
esac
exec {python} "$@"
"""


def command(args, env):
    """What to run for `sfg ARGS`. Each verb starts cold once, which tests its own imports."""
    verb = "".join(args[:1])
    is_usual = (
        shutil.which("sfg", path=env.get("PATH")) == INSTALLED
        and env.get("LANG") == LANG
        and not any(name.startswith(("PYTHON", "LC_", "LD_")) for name in env)
    )
    if not is_usual or os.environ.get("SFG_TEST_COLD") or _is_first(verb):
        return ["sfg", *args]
    # Two servers have two hash seeds, so what leans on the order of a set still shows.
    name = "services" if verb in _SERVICES else f"commands-{random.randrange(2)}"
    return through(server(name, WARM_PYTHON=python())[0], args)


def through(address, args):
    return [sys.executable, "-IS", HERE / "caller.py", address, *args]


def start(args, *, env, cold=False, **options):
    """`sfg ARGS` in the background."""
    line = ["sfg", *args] if cold or "preexec_fn" in options else command(args, env)
    return (subprocess.Popen if line[0] == "sfg" else _Forked)(line, env=env, **options)


class _Forked(subprocess.Popen):
    """A signal goes straight to the fork, since a caller could not pass on KILL or STOP."""

    def __init__(self, line, *, env, **options):
        ours, theirs = os.pipe()
        with open(ours, "rb") as told:  # noqa: PTH123
            try:
                env = env | {"WARM_PID_FD": str(theirs)}
                super().__init__(line, env=env, pass_fds=[theirs], **options)
            finally:
                os.close(theirs)
            self.fork = int(told.read())

    def send_signal(self, kind):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.fork, kind)


def _is_first(verb):
    """In this run of the tests, whose xdist workers have one folder for that."""
    try:
        Path(os.environ.get("SFG_TEST_VERBS") or _folder(), f"verb-{verb.encode().hex()}").mkdir()
    except FileExistsError:
        return False
    return True


@cache
def python():
    """A fork's `sys.executable`: the real one, but for sfg's helpers while they are forked."""
    modules = (f"sfg.controller.{name}" for name in _HELPERS)
    script = _PYTHON.format(
        patterns="|".join(f"'-P -m {module}'|'-Pm {module} '*" for module in modules),
        switch=shlex.quote(str(_folder() / "switch")),
        caller=shlex.join(map(str, through(_folder() / "switch", ()))),
        python=shlex.quote(sys.executable),
    )
    (file := _folder() / "python").write_text(script)
    file.chmod(0o755)
    return str(file)


@contextlib.contextmanager
def forked_helpers():
    """Meanwhile a forked `sfg`'s helpers are forked too, and so are this process's workers."""
    with contextlib.ExitStack() as stack:
        if not os.environ.get("SFG_TEST_COLD"):
            switch = _folder() / "switch"
            switch.symlink_to(server("helpers", WARM_PYTHON=python())[0])
            stack.callback(switch.unlink)
            patch = stack.enter_context(pytest.MonkeyPatch.context())
            patch.setattr(launching, "sys", SimpleNamespace(executable=python()))
            patch.setattr(sys, "path", [*sys.path, str(_folder())])
        yield


@cache
def _folder():
    folder = Path(tempfile.mkdtemp(prefix="warm-")).resolve()
    atexit.register(shutil.rmtree, folder)
    return folder


@cache
def server(name, **env):
    """Its address and its process id, once it is ready. It ends when this process does."""
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := str(_folder() / name))
        listener.listen()
        process = subprocess.Popen(
            [sys.executable, "-P", HERE / "server.py", str(listener.fileno()), INSTALLED, name],
            cwd=_folder(),
            env={"HOME": _folder(), "LANG": LANG, "PYDANTIC_DISABLE_PLUGINS": "__all__", **env},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[listener.fileno()],
        )
    atexit.register(process.__exit__, None, None, None)
    assert process.stdout.readline() == b"ready\n"
    return address, process.pid
