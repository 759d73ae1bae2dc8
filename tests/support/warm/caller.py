"""python -IS caller.py ADDRESS ARGS...: have the server run ARGS, and end as its fork does."""

import _signal  # With `signal` and `socket`, it would take twice as long to start.
import _socket
import marshal
import os
import struct
import sys

PASSED_ON = (_signal.SIGHUP, _signal.SIGINT, _signal.SIGTERM)
NAMESPACES = ("mnt", "ipc", "net", "pid", "user") if sys.platform == "linux" else ()


def next_number():
    return struct.unpack("i", line.recv(4, _socket.MSG_WAITALL))[0]


def pass_on(kind, _):
    try:  # noqa: SIM105
        os.kill(fork, kind)
    except ProcessLookupError:
        pass


line = _socket.socket(_socket.AF_UNIX)
line.connect(sys.argv[1])
files = [0, 1, 2, *(os.open(f"/proc/self/ns/{name}", os.O_RDONLY) for name in NAMESPACES)]
rights = struct.pack(f"{len(files)}i", *files)
line.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)])
folder, pid_file = os.getcwd(), os.environ.pop("WARM_PID_FD", None)  # noqa: PTH109
line.sendall(marshal.dumps((sys.argv[2:], folder, dict(os.environ), os.umask(0), os.getpid())))
fork = next_number()
for kind in PASSED_ON:
    _signal.signal(kind, pass_on)
if pid_file:
    os.write(int(pid_file), b"%d" % fork)
    os.close(int(pid_file))
code = next_number()
if code < 0:
    for kind in (*PASSED_ON, _signal.SIGPIPE):
        _signal.signal(kind, _signal.SIG_DFL)
    _signal.raise_signal(-code)
os._exit(code)
