"""python -IS caller.py ADDRESS ARGS...: have the server run `sfg ARGS`, and end as that does."""

import _signal  # With `signal` and `socket`, it would take twice as long to start.
import _socket
import marshal
import os
import struct
import sys

line = _socket.socket(_socket.AF_UNIX)
line.connect(sys.argv[1])
line.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("3i", 0, 1, 2))])
folder = os.getcwd()  # noqa: PTH109
line.sendall(marshal.dumps((sys.argv[2:], folder, dict(os.environ), os.umask(0))))
code = int(line.recv(16))
if code < 0:
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    _signal.signal(_signal.SIGPIPE, _signal.SIG_DFL)
    _signal.raise_signal(-code)
os._exit(code)
