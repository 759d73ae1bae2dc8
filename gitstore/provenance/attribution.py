"""What a run's record says of its code: which attempt made each commit, and who approved what."""

from collections.abc import Iterable, Iterator

from msgspec.structs import asdict

from sfg.gitstore.commits import commit_at
from sfg.gitstore.objects import Objects
from sfg.gitstore.provenance.trailers import claims
from sfg.gitstore.records import Attempt, RunState
from sfg.gitstore.repository import Repository
from sfg.gitstore.signing.signoffs import Signoff

_ABOUT_CODE = ("ask", "grant", "confirm", "artifact_backed", "until")


class Word(Signoff, frozen=True, kw_only=True):
    """A person's answer at a gate, with the code that it was about."""

    run: str
    """Where it was given."""
    kind: str
    subject: str
    in_advance: bool
    """A request answered it, before there was any code to look at."""
    approves: bool
    """It is a yes to that code, at a gate that ended in one."""


def makers(repo: Repository, state: RunState) -> dict[str, tuple[str, Attempt]]:
    """The stage and the attempt, by commit. An attempt that stopped to ask has made several."""
    found: dict[str, tuple[str, Attempt]] = {}
    for stage in state.stages.values():
        for attempt in stage.attempts:
            for commit in _commits_of(repo.objects, attempt):
                found.setdefault(commit, (stage.id, attempt))
    return found


def _commits_of(objects: Objects, attempt: Attempt) -> list[str]:
    """From its snapshot back to its input. Empty if one on the way is a merge, or not sfg's."""
    made, at = [], attempt.snapshot
    while at and at != attempt.input and at in objects:
        commit = commit_at(objects, at)
        if len(commit.parents) != 1 or not claims(commit.message):
            return []
        made.append(at)
        at = commit.parents[0]
    return made


def words(state: RunState, signoffs: Iterable[Signoff]) -> Iterator[Word]:
    for said in signoffs:
        gate = state.gates[said.gate]
        in_advance, outcome = gate.authority is not None, gate.answer and gate.answer.choice
        is_yes = gate.kind in _ABOUT_CODE and said.answer == outcome == "approve"
        yield Word(
            **asdict(said),
            run=said.given_in or state.run.id,
            kind=gate.kind,
            subject=gate.subject,
            in_advance=in_advance,
            approves=is_yes and not in_advance and said.problem is None,
        )
