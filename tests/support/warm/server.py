"""python server.py LISTENER EXECUTABLE NAME: fork for each caller, until stdin is closed."""

import atexit
import contextlib
import gc
import marshal
import os
import runpy
import select
import signal
import socket
import struct
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

import psutil
import pygit2

HERE = Path(__file__).parent
LISTENER, EXECUTABLE, NAME = sys.argv[1:]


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
    woken, waking = socket.socketpair()
    waking.setblocking(False)
    signal.set_wakeup_fd(waking.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        if line in select.select([line, woken], [], [])[0]:
            os.kill(child, signal.SIGKILL)
        woken.recv(1)
    with contextlib.suppress(OSError):
        line.sendall(struct.pack("i", os.waitstatus_to_exitcode(ended[1])))
    os._exit(0)


def reopened(stream, mode, buffering=-1):
    """A stream remembers whether its file was a terminal, and whether it could seek."""
    return open(stream.fileno(), mode, buffering, stream.encoding, stream.errors, closefd=False)


def take_over(streams, folder, env, umask):
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.stdin = reopened(sys.stdin, "r")
    sys.stdout = reopened(sys.stdout, "w")
    sys.stderr = reopened(sys.stderr, "w", buffering=1)
    sys.__stdin__, sys.__stdout__, sys.__stderr__ = sys.stdin, sys.stdout, sys.stderr
    os.chdir(folder)
    os.umask(umask)
    os.environ.clear()
    os.environ.update(env)
    # These have read the server's environment. None makes each look again.
    time.tzset()
    tempfile.tempdir = pygit2.settings.homedir = None
    for level in (pygit2.enums.ConfigLevel.GLOBAL, pygit2.enums.ConfigLevel.XDG):
        pygit2.settings.search_path[level] = None


def run_sfg(args):
    sys.argv = [EXECUTABLE, *args]
    sys.path.insert(0, str(Path(EXECUTABLE).parent))
    import_module("sfg.controller.cli.main").main()


def run_helper(args, caller):
    """As `python -P -m MODULE ARGS`."""
    module, *rest = args[1 if args[0] == "-Pm" else 2 :]
    sys.argv = [module, *rest]
    os.setsid()
    # A worker ends all that has its tag but itself, and its caller counts as itself.
    psutil.pids = lambda every=psutil.pids: [pid for pid in every() if pid != caller]
    package = f"{module}.__main__"
    del sys.modules[package if package in sys.modules else module]
    runpy.run_module(module, run_name="__main__", alter_sys=True)


@atexit.register
def leave():
    """After the threads and the other handlers. Taking the modules apart would copy them all."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(exit_code)


exit_code = 1
gc.set_threshold(100_000)
if python := os.environ.get("WARM_PYTHON"):
    sys.executable = python
    sys.path.append(str(Path(python).parent))  # A sandbox shows what is on this path.
join = runpy.run_path(str(HERE / "namespaces.py"))["join"]
runpy.run_path(str(HERE / "preloading.py"))["preload"](NAME)
gc.freeze()
print("ready", flush=True)
with socket.socket(fileno=int(LISTENER)) as listener:
    line = next_caller(listener)
with line:
    files = socket.recv_fds(line, 1, 8)[1]
    with line.makefile("rb") as told:
        args, *surroundings, caller = marshal.load(told)
    join(files[3:])
    if child := os.fork():
        watch(child, line)
    take_over(files[:3], *surroundings)
    line.sendall(struct.pack("i", os.getpid()))
try:
    run_helper(args, caller) if NAME == "helpers" else run_sfg(args)
    exit_code = 0
except SystemExit as leaving:
    exit_code = 1 if isinstance(leaving.code, str) else leaving.code or 0
    raise
