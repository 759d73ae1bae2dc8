"""`sfg` without the wait for its imports, which is most of a short command's time.

A server has imported sfg, and forks for each command. The child takes the caller's arguments,
folder, environment and standard streams, and runs the real `main()`. `caller.py` stands where the
executable would. With SFG_TEST_COLD=1, every command starts the executable.
"""

import atexit
import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent
INSTALLED = str(Path(sys.executable).with_name("sfg"))
LANG = "C.UTF-8"
_started_cold = set()


def command(args, env):
    """What to run for `sfg ARGS`. Each verb starts cold once, which tests its own imports."""
    verb = tuple(args[:1])
    is_usual = (
        shutil.which("sfg", path=env.get("PATH")) == INSTALLED
        and env.get("LANG") == LANG
        and not any(name.startswith(("PYTHON", "LC_", "LD_")) for name in env)
    )
    if is_usual and verb in _started_cold and not os.environ.get("SFG_TEST_COLD"):
        # Two servers have two hash seeds, so what leans on the order of a set still shows.
        return through(server(random.randrange(2))[0], args)
    _started_cold.add(verb)
    return ["sfg", *args]


def through(address, args):
    return [sys.executable, "-IS", HERE / "caller.py", address, *args]


@cache
def server(number, **env):
    """Its address and its process id. It ends when this process does."""
    folder = tempfile.mkdtemp(prefix="warm-")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := f"{folder}/{number}")
        listener.listen()
        process = subprocess.Popen(
            [sys.executable, "-P", HERE / "server.py", str(listener.fileno()), INSTALLED],
            cwd=folder,
            env={"HOME": folder, "LANG": LANG, "PYDANTIC_DISABLE_PLUGINS": "__all__", **env},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[listener.fileno()],
        )
    atexit.register(shutil.rmtree, folder)
    atexit.register(process.__exit__, None, None, None)
    return address, process.pid
