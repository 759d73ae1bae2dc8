"""Gates that ask for named people, or for several: whose answer counts, and when it is enough."""

from msgspec.structs import replace

from sfg.catalog.text import listing
from sfg.gitstore.answers import UnprovenError
from sfg.gitstore.records import Answer, Gate, Origin, Quorum, Vote

# These let nothing through, so one person who may answer is enough.
_HOLDING_BACK = ("reject", "abandon", "extend")


def holds_back(answer: Answer) -> bool:
    return answer.choice in _HOLDING_BACK


def _names(by: Origin) -> set[str]:
    return set(by.proof.names if by.proof else ())


def _agreeing(gate: Gate, answer: Answer) -> list[Vote]:
    """Notes may differ. A ruling in a person's own words may not."""
    return [v for v in gate.votes if (v.answer.choice or v.answer) == (answer.choice or answer)]


def _wanted(rule: Quorum) -> int:
    """Any one of those who agree may be a requester whom nobody has proven, so it takes another."""
    return rule.count + (rule.not_requester and not rule.requester)


def check(gate: Gate, by: Origin, answer: Answer) -> None:
    if (rule := gate.quorum) is None:
        return
    if not (names := _names(by)):
        message = f"{gate.id} asks for listed people, and the watched branch has no `approvers`."
        raise UnprovenError("no_approvers", message)
    if rule.by and names.isdisjoint(rule.by):
        raise UnprovenError("not_named", f"{gate.id} is for {listing(rule.by)}, not {by.author}.")
    if holds_back(answer):
        return
    if not names.isdisjoint(rule.requester):
        raise UnprovenError("requester", f"{by.author} asked for this run. {needs(gate)}")
    if any(names & _names(vote.by) for vote in _agreeing(gate, answer)):
        raise UnprovenError("counted_already", f"{by.author} counts once. {needs(gate)}")


def is_settled(gate: Gate, answer: Answer) -> bool:
    """Once the vote that gives this answer is among the gate's."""
    rule = gate.quorum
    return rule is None or holds_back(answer) or len(_agreeing(gate, answer)) >= _wanted(rule)


def check_outcome(gate: Gate) -> None:
    """Whether an answered gate's votes lead to its answer."""
    if gate.quorum is None or gate.answer is None:
        return
    for number, vote in enumerate(gate.votes):
        check(replace(gate, state="open", votes=gate.votes[:number]), vote.by, vote.answer)
    if not (gate.votes and gate.votes[-1].answer == gate.answer and is_settled(gate, gate.answer)):
        raise UnprovenError("too_few", f"Too few people gave {gate.id} its answer.")


def deciders(gate: Gate) -> list[Origin]:
    """Those whose answer stands."""
    if gate.votes and gate.answer:
        return [vote.by for vote in _agreeing(gate, gate.answer)]
    return [gate.decided] if gate.decided else []


def decided_by(gate: Gate) -> str | None:
    return ", ".join(by.author for by in deciders(gate) if by.author) or None


def needs(gate: Gate) -> str | None:
    """Who has yet to answer, in words."""
    if (rule := gate.quorum) is None or gate.state != "open":
        return None
    ahead = max((_agreeing(gate, vote.answer) for vote in gate.votes), key=len, default=[])
    out = set(rule.requester).union(*(_names(vote.by) for vote in ahead))
    missing, left = _wanted(rule) - len(ahead), [name for name in rule.by if name not in out]
    whom = listing(left) if left else "those named" if rule.by else "the approvers"
    said = [f"Agreed: {listing(str(vote.by.author) for vote in ahead)}."] if ahead else []
    said.append(f"Needs {missing}{' more' * bool(ahead)} of {whom}.")
    if rule.requester and not rule.by:
        said.append(f"Not {rule.requester[0]}, who asked for the run.")
    if rule.not_requester and not rule.requester:
        said.append("That is one extra, since the request was not signed.")
    if rule.by and missing > len(left):
        said.append("Too few are left: reject it, and have someone else start it with `sfg run`.")
    return " ".join(said)
