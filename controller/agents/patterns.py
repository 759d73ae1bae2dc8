"""Searching with people's JavaScript regexes, in a process that a slow one cannot hang."""

import json
import subprocess
import sys
from collections.abc import Sequence
from typing import NamedTuple

CPU_SECONDS = 2
_SEARCH = f"""
import json, resource, sys, regress
resource.setrlimit(resource.RLIMIT_CPU, ({CPU_SECONDS}, {CPU_SECONDS}))
patterns, text = json.load(sys.stdin)
for number, pattern in enumerate(patterns):
    print(number, flush=True)
    if regress.Regex(pattern).find(text):
        sys.exit(3)
"""


class Hit(NamedTuple):
    pattern: str
    is_certain: bool
    """False if the search ran out of time, so that the text may or may not match."""


def search(patterns: Sequence[str], text: str) -> Hit | None:
    """The first pattern that the text is not known to be free of."""
    if not patterns:
        return None
    given = json.dumps([patterns, text.encode(errors="replace").decode()])
    done = subprocess.run(
        [sys.executable, "-P", "-c", _SEARCH], input=given, capture_output=True, text=True
    )
    if done.returncode == 0:
        return None
    return Hit(patterns[int((done.stdout.split() or ["0"])[-1])], done.returncode == 3)
