"""The log of a service that has no terminal. It is its stdout and stderr, so nothing is missed."""

import os
import sys
from pathlib import Path

MOST_BYTES = 2**20


def keep_short(log: Path) -> None:
    """Past the limit it becomes `service.log.1`, in the place of the one before."""
    if log.exists():
        if log.stat().st_size <= MOST_BYTES:
            return
        log.replace(f"{log}.1")
    log.touch(0o600)
    with log.open("ab") as fresh:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(fresh.fileno(), stream.fileno())
