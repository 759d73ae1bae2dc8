"""The `Sfg-Run`, `Sfg-Stage` and `Sfg-Attempt` lines in the messages of a run's code commits."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from sfg.catalog.names import RUN_ID
from sfg.gitstore.commits import Commit

# A squash indents the messages that it quotes.
_TRAILERS = re.compile(
    rf"(?m)^[ \t]*Sfg-Run: (?P<run>{RUN_ID.pattern})\s*?$"
    r"(?:\s+Sfg-Stage: (?P<stage>\S+)\s+Sfg-Attempt: (?P<attempt>[0-9]{1,9}))?"
)


class Claim(NamedTuple):
    """What a trailer says. Anyone can write one."""

    run: str
    stage: str | None
    attempt: int


def claims(message: str) -> list[Claim]:
    found = _TRAILERS.finditer(message)
    return [Claim(each["run"], each["stage"], int(each["attempt"] or 0)) for each in found]


def claimed_by(found: Iterable[Commit]) -> list[str]:
    """The runs that their trailers name."""
    return list(dict.fromkeys(claim.run for commit in found for claim in claims(commit.message)))
