"""Joining the sandbox that bubblewrap has made for a caller, as `nsenter` would."""

import ctypes
import fcntl
import os
from pathlib import Path

_NAMES = ("mnt", "ipc", "net", "pid", "user")
_NS_GET_USERNS, _PR_CAPBSET_DROP, _PR_SET_NO_NEW_PRIVS = 0xB701, 24, 38
_CAPABILITIES_VERSION_3 = 0x20080522
_libc = ctypes.CDLL(None, use_errno=True)


def join(files):
    """Given the caller's namespaces, as open files. The next fork is in all of them."""
    theirs = {name: file for name, file in zip(_NAMES, files, strict=False) if _differs(name, file)}
    if theirs:
        _enter(theirs.pop("user", None), theirs)
        _call("capset", (ctypes.c_uint32 * 2)(_CAPABILITIES_VERSION_3), (ctypes.c_uint32 * 6)())
        _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    for file in files:
        os.close(file)


def _enter(user, others):
    if user is not None:
        # Without root, bubblewrap mounts in one user namespace, and then enters another.
        _call("setns", owner := fcntl.ioctl(others["mnt"], _NS_GET_USERNS), 0)
        if not os.path.sameopenfile(owner, user):
            others = others | {"user": user}
        os.close(owner)
    capabilities = int(Path("/proc/sys/kernel/cap_last_cap").read_text()) + 1
    for file in others.values():
        _call("setns", file, 0)
    if user is not None:
        for capability in range(capabilities):
            _call("prctl", _PR_CAPBSET_DROP, capability, 0, 0, 0)


def _differs(name, file):
    return not os.path.samestat(os.fstat(file), Path("/proc/self/ns", name).stat())


def _call(name, *arguments):
    if getattr(_libc, name)(*arguments):
        raise OSError(code := ctypes.get_errno(), f"{name}: {os.strerror(code)}")
