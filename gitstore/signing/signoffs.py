"""Who said what at a run's gates, checked again from the run's own tree."""

from typing import Literal

from msgspec import Struct

from sfg.catalog.errors import SfgError
from sfg.gitstore import quorum
from sfg.gitstore.answers import UnprovenError
from sfg.gitstore.commits import first_commit
from sfg.gitstore.inbox_records import RequestEntry
from sfg.gitstore.records import Answer, Gate, Origin, Proof, Vote
from sfg.gitstore.signing import approvers, signatures, statements
from sfg.gitstore.store import Store, Stored


class Signoff(Struct, frozen=True, kw_only=True):
    gate: str
    answer: str
    by: str | None
    proof: Literal["signature", "forge", "request", "none"]
    """`request`: given in advance, by a request that nobody signed."""
    problem: str | None = None
    """Why it no longer holds."""
    given_in: str | None = None
    """In a fork: the run in which it was answered. It is no approval of this one."""


def signoffs(store: Store, stored: Stored) -> list[Signoff]:
    """One for each person's word at each answered gate."""
    return [
        _signoff(store, stored, gate, vote)
        for gate in stored.state.gates.values()
        if gate.state == "answered"
        for vote in gate.votes or [_sole_vote(gate)]
    ]


def _sole_vote(gate: Gate) -> Vote:
    return Vote(by=gate.decided or Origin(route="inbox"), answer=gate.answer or Answer())


def _signoff(store: Store, stored: Stored, gate: Gate, vote: Vote) -> Signoff:
    proof, problem = vote.by.proof, None
    try:
        if proof and proof.signature:
            _check_signer(store, vote.by, proof)
            _check_statement(store, stored, gate, vote.answer, signatures.split(proof.signature)[0])
        elif (proof or gate.verified) and vote.by.route != "github":
            raise UnprovenError("unsigned", "It is marked as verified, and has no signature.")
        quorum.check_outcome(gate)
    except SfgError as error:
        problem = str(error)
    kind: Literal["forge", "request", "none"] = (
        "request" if gate.authority else "forge" if vote.by.route == "github" else "none"
    )
    return Signoff(
        gate=gate.id,
        answer=vote.answer.choice or "text",
        by=vote.by.author,
        proof="signature" if proof and proof.signature else kind,
        problem=problem,
        given_in=gate.given_in,
    )


def _check_signer(store: Store, by: Origin, proof: Proof) -> None:
    """As of when it counted, so that a key may leave the list."""
    signed = str(proof.signature)
    if signatures.signed_by(signed, proof.signers, proof.at) != by.author:
        raise UnprovenError("bad_signature", f"The signature is not {by.author}'s.")
    # Whoever could forge the record could forge the stored lines. The branch is harder to forge.
    if (tip := store.watched_tip_if_any()) is None or store.repo.is_shallow:
        return
    commit = proof.listed_in if store.repo.contains(tip, proof.listed_in) else tip
    listed = approvers.roster_at(store.repo, commit)
    if listed is None or signatures.signed_by(signed, listed.signers, proof.at) != by.author:
        raise UnprovenError(
            "unknown_key",
            f"The watched branch does not list this key of {by.author}. If it is behind, pull it.",
        )


def _check_statement(store: Store, stored: Stored, gate: Gate, answer: Answer, text: str) -> None:
    run, signed = stored.state.run, statements.claims_in(text)
    # A fork has neither the first commit nor the request of the run that it shares a gate with.
    run_id = gate.given_in or run.id
    first = first_commit(store.objects, stored.tip)
    first = str(signed.get("first commit")) if gate.given_in else first
    if gate.authority and gate.given_in:
        holds = signed.get("run") == run_id and f'asks "{gate.authority}"' in signed
    elif gate.authority:
        asked = {gate.authority: (run.request or {}).get(gate.authority)}
        wanted = statements.of_request(RequestEntry(run=run.id, request=asked, catalog_commit=""))
        del wanted["catalog commit"]
        holds = wanted.items() <= signed.items()
    elif signed.get("sfg") == "order":
        is_of_run = signed.get("first commit") == first
        is_handed_in = gate.kind == "manual" and str(answer.commit) in signed.get("handiwork", "")
        holds = is_of_run and is_handed_in
    else:
        occasion = statements.at_gate(run_id, first, gate)
        statements.check(text, occasion | statements.of_answer(answer))
        _check_artifacts(store, stored, gate)
        return
    if not holds:
        raise UnprovenError("altered", "The record does not say what was signed.")


def _check_artifacts(store: Store, stored: Stored, gate: Gate) -> None:
    for place, tree in gate.artifacts.items():
        stage, _, number = place.partition("/")
        ends = [a.ended_at for a in stored.state.stage(stage).attempts if str(a.number) == number]
        if any(end is None or end > gate.opened_at for end in ends):
            continue  # The attempt has gone on since, with the same folder.
        found = store.objects.entry(stored.tip, f"stages/{place}/artifacts")
        if found is None or found.id != tree:
            raise UnprovenError("other_artifacts", f"The artifacts of {place} have changed since.")
