"""What must hold once a project's controllers have come to rest, whatever befell them."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from sfg.gitstore.repository import Repository
from sfg.gitstore.signing.audit import audit
from sfg.gitstore.signing.seal import Keys
from sfg.gitstore.store import Store


@dataclass
class Ledger:
    """What was asked and seen, kept apart from sfg's own record."""

    requests: dict = field(default_factory=dict)
    """By run, the state in which it must end."""
    results: dict = field(default_factory=dict)
    """By run, the files of its branch with their text."""
    decisions: dict = field(default_factory=dict)
    """By run and gate, the note of the answer that was accepted."""
    commits: set = field(default_factory=set)
    """Each run with each commit that the remote ever took for it."""
    deeds: Counter = field(default_factory=Counter)
    """By run, how often its consequential stage really ran."""
    allowed_calls: dict = field(default_factory=dict)
    """By run, the model calls that its budget pays for."""
    calls: Counter = field(default_factory=Counter)
    """By run, the calls that the model answered."""


def violations(reader, ledger, clones=(), origin=None):
    """Sentences, each led by its invariant's name. `reader` has fetched every run and archive."""
    store = Store(Repository(reader.path / ".git"))
    known = {*store.runs().records, *store.archived().records}
    found = [f"once: nobody asked for {run}" for run in known - ledger.requests.keys()]
    found += [f"once: {run} never ran" for run in ledger.requests.keys() - known]
    for run in sorted(known & ledger.requests.keys()):
        stored = store.load(run)
        found += _ran_once(stored.state, ledger)
        found += _kept(store, stored, ledger, origin or reader)
        found += _within_budget(stored.state, ledger)
        if (keys := Keys.of(reader.env)).current:
            problems = audit(store, run, keys, require_signed=True).problems
            found += [f"seals: {run}: {problem}" for problem in problems]
    for clone in (reader, *clones):
        found += _left_in(clone)
    for repository in filter(None, (reader, *clones, origin)):
        done = repository.try_git("fsck", "--strict", "--no-dangling")
        if done.returncode or done.stdout or "error" in done.stderr:
            found.append(f"fsck: {repository.path}: {done.stdout}{done.stderr}")
    return found


def _ran_once(state, ledger):
    run = state.run
    if run.state != ledger.requests[run.id]:
        yield f"once: {run.id} is {run.state}: {run.reason}: {run.message}"
    for stage in state.stages.values():
        results = sum(attempt.state == "succeeded" for attempt in stage.attempts)
        if results > 1 or (run.state == "succeeded" and not results):
            yield f"once: {run.id} has {results} results of {stage.id}"
    grants = sum(g.kind == "grant" and g.state == "answered" for g in state.gates.values())
    if (deeds := ledger.deeds[run.id]) > grants:
        yield f"consequential: {run.id} ran {deeds} times on {grants} grants"


def _kept(store, stored, ledger, origin):
    run, gates = stored.state.run, stored.state.gates
    for name, commit in ledger.commits:
        if name == run.id and not store.repo.contains(stored.tip, commit):
            yield f"results: {run.id} has lost the commit {commit}"
    for path, text in ledger.results.get(run.id, {}).items():
        if (held := origin.try_git("show", f"sfg/{run.id}:{path}").stdout) != text:
            yield f"results: {path} of {run.id} holds {held!r}"
    given = {gate: note for (name, gate), note in ledger.decisions.items() if name == run.id}
    for name, note in given.items():
        if not (name in gates and gates[name].answer and gates[name].answer.text == note):
            yield f"decisions: {run.id} has lost the answer to {name}"


def _within_budget(state, ledger):
    """A kill may lose the spend of one call."""
    run = state.run
    if (allowed := ledger.allowed_calls.get(run.id)) is not None:
        cut = sum(a.state == "interrupted" for s in state.stages.values() for a in s.attempts)
        made, recorded = ledger.calls[run.id], run.totals.usage.calls
        if recorded > allowed or made > allowed + cut:
            yield f"budget: {run.id} made {made} calls of {allowed}, with {cut} attempts cut off"


def _left_in(clone):
    home, git = clone.env["SFG_HOME"], clone.path / ".git"
    for process in psutil.process_iter(["cwd", "cmdline"]):
        if f"{process.info['cwd']}/".startswith((f"{home}/", f"{git}/")):
            yield f"processes: {process.info['cmdline']} runs in {process.info['cwd']}"
    yield from (f"locks: {lock}" for lock in git.rglob("*.lock"))
    listed = clone.git("worktree", "list").splitlines()[1:]
    folders = [*Path(home).glob("*/*/*"), *git.glob("sfg/sfg-*")]
    yield from (f"worktrees: {left}" for left in (*listed, *folders))
