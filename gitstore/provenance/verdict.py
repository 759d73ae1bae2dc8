"""Whether a commit's code is the result of a run that passed its checks and its gates."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict, replace

from sfg.catalog.errors import SfgError
from sfg.catalog.text import listing
from sfg.gitstore import code
from sfg.gitstore.commits import commit_at
from sfg.gitstore.objects import Objects
from sfg.gitstore.provenance import attribution
from sfg.gitstore.provenance.landing import Landing
from sfg.gitstore.provenance.results import Results
from sfg.gitstore.provenance.trailers import claimed_by
from sfg.gitstore.records import Attempt, RunRecord, RunState
from sfg.gitstore.signing.audit import audit, distrust
from sfg.gitstore.signing.seal import Keys
from sfg.gitstore.snapshots import UNCOMMITTED
from sfg.gitstore.store import Stored

_MOST_TRIED = 20


class Decision(attribution.Word, frozen=True, kw_only=True):
    changed_since: list[str]
    """The files in which the result differs from what the gate showed."""


class Check(Struct, frozen=True, kw_only=True):
    stage: str
    id: str | None
    """None if the stage is itself the check: a command that changed nothing, or a judge."""
    state: str
    on_result: bool


class Account(Struct, frozen=True, kw_only=True):
    """Of one run, whichever commit is asked about."""

    run: str | None = None
    pipeline: str | None = None
    result: str | None = None
    sealed: bool = False
    checks: list[Check] = []
    decisions: list[Decision] = []
    builds_on: "list[Account]" = []
    """Earlier rounds, whose results came along with this one."""
    problems: list[str] = []
    notes: list[str] = []
    """What a reader might wrongly take for granted."""


class Verdict(Account, frozen=True, kw_only=True):
    commit: str
    ok: bool = False
    match: Literal["result", "merge"] | None = None
    """None if it is neither, and `run` is only the nearest."""
    onto: str | None = None
    """The commit of the watched branch that the result was brought onto."""
    differs: list[str] = []
    undoes: list[str] = []
    """Files whose changes on the watched branch it has in its history, and not in its tree."""


class Verifier:
    def __init__(self, results: Results, keys: Keys, *, require_signed: bool = False) -> None:
        self._results, self._store, self._repo = results, results.store, results.store.repo
        self._keys, self._require_signed = keys, require_signed

    def verify(self, commit: str, only: str | None = None) -> Verdict:
        landing = Landing(self._repo, commit, self._store.watched_tip())
        verdicts = []
        for run_id in [only] if only else self._candidates(landing):
            verdicts.append(self._judge(landing, run_id))
            if verdicts[-1].ok:
                return verdicts[-1]
        best = min(verdicts, key=lambda v: v.match is None, default=Verdict(commit=commit))
        return replace(best, notes=[*best.notes, *self._blind_spots(best, only)])

    def _candidates(self, landing: Landing) -> Iterator[str]:
        """The cheap guesses first, since the others read every run's record."""
        results = self._results
        claimed = claimed_by(landing.brings())[:_MOST_TRIED]
        yield from claimed
        span = landing.onto and (landing.onto, landing.commit)
        alike = [*(results.with_change(span) if span else ()), *results.with_tree(landing.tree)]
        # A fork's commits name the run that it shares them with.
        alike += [run for name in claimed for run in results.forks_of(name) if run.result]
        others = [*dict.fromkeys(run.id for run in reversed(alike) if run.id not in claimed)]
        yield from others[:_MOST_TRIED]
        if not (claimed or others):
            nearest = results.nearest(span) if span else None
            yield from [nearest.id] if nearest else claimed_by(landing.recent())[:1]

    def _blind_spots(self, verdict: Verdict, only: str | None) -> Iterator[str]:
        if self._repo.is_shallow:
            yield "This clone is shallow, which may be why. Run `git fetch --unshallow`."
        if verdict.match is None and only is None and self._results.blind_spot:
            yield self._results.blind_spot

    def _judge(self, landing: Landing, run_id: str) -> Verdict:
        unmatched = Verdict(commit=landing.commit, run=run_id)
        try:
            stored = self._results.load(run_id)
            run = stored.state.run
            if run.result is None:
                return replace(unmatched, problems=[f"{run_id} is {run.state}, and has no result."])
            result = str(self._repo.objects.commit(run.result).id)
            is_same = self._repo.objects.tree_id(result) == landing.tree
            onto = landing.merged_onto(result)
            differs = [] if onto else self._differences(landing, result)
            if not (onto or is_same):
                return replace(unmatched, pipeline=run.pipeline, result=result, differs=differs)
            before = (onto if landing.is_on_branch else None) or landing.before
            account = self._account(stored, before, (run_id,))
        except SfgError as error:
            return replace(unmatched, problems=[f"{run_id} cannot be read here. {error}"])
        return Verdict(
            **asdict(account),
            commit=landing.commit,
            ok=not account.problems,
            match="result" if is_same else "merge",
            onto=onto,
            undoes=differs,
        )

    def _differences(self, landing: Landing, result: str) -> list[str]:
        """From the result as it should have arrived."""
        merged = landing.onto and code.clean_merge(self._repo, landing.onto, result)
        return code.changed_paths(
            self._repo, merged or self._repo.objects.tree_id(result), landing.tree
        )

    def _account(self, stored: Stored, branch: str | None, later: tuple[str, ...]) -> Account:
        """`branch` is the watched one, before the result reached it.

        `later` has this run and those that build on it, so that none is its own earlier round.
        """
        state, run, result = stored.state, stored.state.run, str(stored.state.run.result)
        found = audit(self._store, run.id, self._keys, require_signed=self._require_signed)
        decisions = [
            Decision(
                **asdict(word), changed_since=code.changed_paths(self._repo, word.subject, result)
            )
            for word in attribution.words(state, found.decisions)
            if word.subject in self._repo.objects
        ]
        checks, rounds = list(self._checks(state)), list[Account]()
        problems = [*found.problems, *self._unapproved(stored)]
        if found.ok and (doubt := distrust(self._store, stored, self._keys)):
            problems.append(doubt)
        problems += [f"{run.id} is {run.state}."] * (run.state != "succeeded")
        problems += (
            f"{c.stage}: {c.id} did not pass." if c.id else f"{c.stage} last sent the work back."
            for c in checks
            if c.state != "passed"
        )
        if _is_dirty(self._repo.objects, run):
            problems.append("It ran on uncommitted changes (--dirty). Commit them, and run again.")
        else:
            problems += self._smuggled(state, branch, later, rounds)
            if not self._has(branch, run.catalog_commit):
                where = run.catalog_commit[:7]
                problems.append(
                    f"Its pipeline is from {where}, which is not on the watched branch."
                )
        account = Account(
            run=run.id,
            pipeline=run.pipeline,
            result=result,
            sealed=found.sealed,
            checks=checks,
            decisions=decisions,
            builds_on=rounds,
            problems=problems,
        )
        return account if problems else replace(account, notes=list(self._notes(run, account)))

    def _checks(self, state: RunState) -> Iterator[Check]:
        tree_of = self._repo.objects.tree_id
        ended = [(s.id, s.last) for s in state.stages.values() if s.state == "succeeded" and s.last]
        for stage, last in sorted(ended, key=lambda pair: pair[1].started_at):
            on_result = tree_of(last.snapshot or last.input) == tree_of(str(state.run.result))
            if _sends_back(last):
                yield Check(stage=stage, id=None, state="failed", on_result=on_result)
            elif last.exit_code is not None and last.host is None and last.snapshot == last.input:
                yield Check(stage=stage, id=None, state="passed", on_result=on_result)
            for check in last.verify.checks if last.verify else ():
                yield Check(stage=stage, id=check.id, state=check.state, on_result=on_result)

    def _unapproved(self, stored: Stored) -> Iterator[str]:
        """A run can succeed without a yes: a loop that is used up may be told to go on."""
        plan, gates = self._store.plan(stored), stored.state.gates.values()
        last = {
            gate.stage: gate.answer.choice for gate in gates if gate.kind == "ask" and gate.answer
        }
        for stage in stored.state.stages.values():
            is_asked = stage.state == "succeeded" and stage.last is not None
            is_approved = last.get(stage.id) == "approve"
            if is_asked and plan.definition(stage.id).kind == "ask" and not is_approved:
                yield f"{stage.id} was not approved."

    def _has(self, branch: str | None, commit: str) -> bool:
        """Also if it came as a squash, and so has nothing more to bring."""
        if branch is None or self._repo.contains(branch, commit):
            return branch is not None
        return code.clean_merge(self._repo, branch, commit) == self._repo.objects.tree_id(branch)

    def _smuggled(
        self, state: RunState, branch: str | None, later: tuple[str, ...], rounds: list[Account]
    ) -> Iterator[str]:
        """A gate shows only the run's own changes, so all else must be accounted for."""
        repo, result = self._repo, str(state.run.result)
        new = set(repo.git.text("rev-list", result, *[f"^{branch}"] * bool(branch), "--").split())
        own, pending = _own_commits(self._results, state), [result]
        while pending:
            if (commit := pending.pop()) not in new:
                continue
            new.remove(commit)
            if commit in own:
                pending += own[commit]
            elif (earlier := self._round(commit, branch, later)) and not earlier.problems:
                rounds.append(earlier)
            elif self._has(branch, commit):
                continue
            elif self._is_plain_merge(commit):
                pending += repo.objects.parents(commit)
            elif earlier:
                yield f"It builds on {earlier.run}, which does not verify. {earlier.problems[0]}"
            else:
                made = commit_at(repo.objects, commit)
                subject = made.subject[:60]
                yield (
                    f'It builds on {commit[:7]} ("{subject}", by {made.author.name}), which is '
                    "neither on the watched branch nor a run's result. Merge that by itself first."
                )

    def _round(self, commit: str, branch: str | None, later: tuple[str, ...]) -> Account | None:
        """The run that made the commit. One that only looked at it vouches for nothing."""
        runs = self._results.by_result.get(commit, ())
        accounts = [
            self._account(self._results.load(run.id), branch, (*later, run.id))
            for run in runs
            if run.id not in later and run.base != commit
        ]
        return min(accounts, key=lambda account: len(account.problems), default=None)

    def _is_plain_merge(self, commit: str) -> bool:
        objects, parents = self._repo.objects, self._repo.objects.parents(commit)
        if len(parents) <= 1:
            return False
        again = code.merge(self._repo, parents, "Try a merge")
        return objects.tree_id(again.commit) == objects.tree_id(commit)

    def _notes(self, run: RunRecord, account: Account) -> Iterator[str]:
        approvals = [d for d in account.decisions if d.approves]
        if not account.checks:
            yield "It has no checks."
        elif not any(check.on_result for check in account.checks):
            yield "Every check ran on earlier code than the result."
        if not approvals:
            yield "Nobody approved it: no gate asked a person about its code."
        elif unseen := min((d.changed_since for d in approvals), key=len):
            why = " It has been updated since." * bool(run.updated)
            yield f"Nobody approved the result as it is. Changed since: {listing(unseen)}.{why}"
        if others := {d.run for d in approvals} - {run.id}:
            yield f"What was approved in {listing(sorted(others))} is no approval of this fork."
        if any(d.proof == "none" for d in approvals):
            yield "A name that is not verified is only what its sender's git was set to."
        if not (account.builds_on or run.updated or self._has(run.catalog_commit, str(run.base))):
            yield f"Its base, {str(run.base)[:7]}, was not on the watched branch when it began."
        if not account.sealed:
            yield "Its record is not sealed, so whoever can write to sfg's refs could have made it."


def _sends_back(attempt: Attempt) -> bool:
    """Of an agent or a command. Its stage succeeds if the used-up loop is told to go on."""
    loop = attempt.envelope.feedback_loop if attempt.envelope else None
    has_run = attempt.host is not None or attempt.exit_code is not None
    return has_run and loop is not None and loop.action == "send_back"


def _is_dirty(objects: Objects, run: RunRecord) -> bool:
    began_on = {run.catalog_commit, run.base or run.catalog_commit}
    return any(commit_at(objects, commit).message.strip() == UNCOMMITTED for commit in began_on)


def _own_commits(results: Results, state: RunState) -> dict[str, tuple[str, ...]]:
    """Those of its attempts and of its conflicts, each with the commits that it was made from."""
    repo = results.store.repo
    made = [*attribution.makers(repo, state)]
    made += (s.given.commit for s in state.stages.values() if s.given and s.given.conflicts)
    own = {commit: tuple(repo.objects.parents(commit)) for commit in made}
    for gate in state.gates.values():
        if gate.answer and gate.answer.commit:
            own.setdefault(gate.answer.commit, gate.merging)
    return own
