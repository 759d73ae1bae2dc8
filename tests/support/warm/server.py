"""python server.py LISTENER EXECUTABLE: fork an `sfg` for each caller, until stdin is closed."""

import atexit
import contextlib
import gc
import marshal
import os
import pkgutil
import select
import signal
import socket
import sys
import tempfile
import time
from functools import cache
from importlib import import_module
from pathlib import Path

import pygit2
import typer

from sfg.catalog.model import Model
from sfg.controller.cli.main import app, main

PARTS = ("engine", "operations", "hosts", "agents", "evals", "github", "devteam", "cli")
PACKAGES = ("catalog", "gitstore", "reconcilers", *(f"controller.{part}" for part in PARTS))
SELDOM_NEEDED = ("cli.verbs.web", "engine.temporal", "hosts.clients")


def import_whole(name):
    module = import_module(name)
    for part in pkgutil.iter_modules(getattr(module, "__path__", ()), f"{name}."):
        if not part.name.endswith(SELDOM_NEEDED):
            import_whole(part.name)


def preload():
    for package in PACKAGES:
        import_whole(f"sfg.{package}")
    import_module("detect_secrets.plugins.base")
    models = [Model]
    for model in models:
        model.model_rebuild()
        models += model.__subclasses__()
    typer.main.get_command = cache(typer.main.get_command)
    typer.main.get_command(app)
    gc.freeze()


def next_caller(listener):
    """Returns only in a child of the server, which is that caller's alone."""
    while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
        line, _ = listener.accept()
        if os.fork() == 0:
            return line
        line.close()
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    os._exit(0)


def watch(child, line):
    """Tell the caller how the child ends. If the caller is killed first, so is the child."""
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        if select.select([line], [], [], 0.01)[0]:
            os.kill(child, signal.SIGKILL)
    with contextlib.suppress(OSError):
        line.sendall(b"%d" % os.waitstatus_to_exitcode(ended[1]))
    os._exit(0)


def take_over(streams, args, folder, env, umask):
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.argv = [sys.argv[2], *args]
    sys.path.insert(0, str(Path(sys.argv[0]).parent))
    os.chdir(folder)
    os.umask(umask)
    os.environ.clear()
    os.environ.update(env)
    # These have read the server's environment. None makes each look again.
    time.tzset()
    tempfile.tempdir = pygit2.settings.homedir = None
    for level in (pygit2.enums.ConfigLevel.GLOBAL, pygit2.enums.ConfigLevel.XDG):
        pygit2.settings.search_path[level] = None


@atexit.register
def leave():
    """After the threads and the other handlers. Taking the modules apart would copy them all."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(exit_code)


exit_code = 1
gc.set_threshold(100_000)
preload()
with socket.socket(fileno=int(sys.argv[1])) as listener:
    line = next_caller(listener)
with line:
    streams = socket.recv_fds(line, 1, 3)[1]
    with line.makefile("rb") as told:
        request = marshal.load(told)
    if child := os.fork():
        watch(child, line)
take_over(streams, *request)
try:
    main()
except SystemExit as leaving:
    exit_code = leaving.code
    raise
