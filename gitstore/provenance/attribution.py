"""What a run's record says of its code: which attempt made each commit, and who approved what."""

from collections.abc import Iterable, Iterator

from msgspec.structs import asdict

from sfg.gitstore.provenance.results import claims, commit_at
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
            made, at = [], attempt.snapshot
            while at and at != attempt.input and at in repo.objects:
                commit = commit_at(repo, at)
                made.append(at)
                at = (
                    commit.parents[0]
                    if len(commit.parents) == 1 and claims(commit.message)
                    else None
                )
            for own in made if at else ():
                found.setdefault(own, (stage.id, attempt))
    return found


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
