"""Which runs a commit has taken in, whether by a merge, a rebase or a squash."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from hashlib import sha256
from typing import NamedTuple

from sfg.catalog.errors import SfgError
from sfg.catalog.text import count, one_line
from sfg.gitstore.commits import Commit, commits
from sfg.gitstore.provenance.trailers import claimed_by
from sfg.gitstore.records import RunRecord
from sfg.gitstore.repository import Repository
from sfg.gitstore.store import Store, Stored
from sfg.gitstore.views import fork_of

_TREES = re.compile(r"(?m)^([0-9a-f]{40}) ([0-9a-f]{40})\n")
# What a rebase changes in a patch. A binary file is known by its ids, so those stay.
_PLACES = re.compile(r"(?m)^@@ .*\n|^index .*\n(?=--- )")
Span = tuple[str, str]
"""From one commit to another."""
_ByFiles = dict[frozenset[str], list[Span]]
_MOST_ROUNDS = 20


class Contents(NamedTuple):
    runs: list[RunRecord]
    others: list[Commit]
    """Those that no run accounts for. Both lists have the oldest first."""


class Results:
    """Finds runs, the folded ones too, by the code that they made."""

    def __init__(self, store: Store, fetch: Callable[[str], None] = lambda _: None) -> None:
        """`fetch` brings a folded run's commits, if they are elsewhere."""
        self.store, self._repo, self._fetch = store, store.repo, fetch
        self.load = cache(self._load)
        self._patch_ids: dict[Span, bytes] = {}

    def _load(self, run_id: str) -> Stored:
        if self.store.remote and self.store.live_tip(run_id) is None:
            self._fetch(run_id)
        return self.store.load(run_id)

    @cached_property
    def known(self) -> dict[str, RunRecord]:
        """The oldest first."""
        return self.store.archived().records | self.store.runs().records

    @cached_property
    def by_result(self) -> dict[str, list[RunRecord]]:
        found = defaultdict(list)
        for run in self.known.values():
            if run.result and run.base:
                found[run.result].append(run)
        return dict(found)

    def forks_of(self, run_id: str) -> list[RunRecord]:
        """And their forks, the oldest first."""
        family, found = {run_id}, []
        for run in self.known.values():
            if (fork := fork_of(run)) and fork["run"] in family:
                family.add(run.id)
                found.append(run)
        return found

    @cached_property
    def _trees(self) -> dict[str, str]:
        """Of the results and the bases that this clone has."""
        objects, runs = self._repo.objects, self.by_result
        ends = {*runs, *(str(run.base) for same in runs.values() for run in same)}
        return {commit: objects.tree_id(commit) for commit in ends if commit in objects}

    @cached_property
    def blind_spot(self) -> str:
        """What to say if some runs have a result that cannot be compared with anything here."""
        absent = sum(len(runs) for tip, runs in self.by_result.items() if tip not in self._trees)
        fix = " `sfg sync --archive` fetches the folded ones." * bool(self.store.remote)
        said = f"The result of {count(absent, 'run')} is not here to compare with.{fix}"
        return said if absent else ""

    def with_tree(self, tree: str) -> list[RunRecord]:
        found = self.by_result.items()
        return [run for result, runs in found if self._trees.get(result) == tree for run in runs]

    @cached_property
    def _wholes(self) -> _ByFiles:
        """What each run changed. Rounds on one branch land as one, so also what they did in all."""
        spans, rounds = list[Span](), dict[tuple[str, str | None], list[str]]()
        for result, (run, *_) in self.by_result.items():
            earlier = rounds.get((str(run.base), run.branch), [])
            bases = rounds[result, run.branch] = [str(run.base), *earlier][:_MOST_ROUNDS]
            ends = dict.fromkeys((bases[0], bases[-1]) if result in self._trees else ())
            spans += ((old, result) for old in ends if old in self._trees)
        return self._by_files(spans)

    @cached_property
    def _steps(self) -> _ByFiles:
        """The runs' single commits, but for those that HEAD has as they are."""
        tips = "".join(f"{result}\n" for result in self.by_result if result in self._trees)
        options = ("--parents", "--max-parents=1", "--min-parents=1", "--stdin")
        listed = self._repo.git.text("rev-list", *options, stdin=f"^HEAD\n{tips}".encode())
        return self._by_files([(old, new) for new, old in map(str.split, listed.splitlines())])

    def with_change(self, span: Span) -> list[RunRecord]:
        """The runs whose whole work is this patch, wherever in the files it has come to lie."""
        return [run for result in self._same(span, self._wholes) for run in self.by_result[result]]

    def steps_with_change(self, span: Span) -> list[str]:
        return self._same(span, self._steps)

    def nearest(self, span: Span) -> RunRecord | None:
        """The last run to change those files that are most nearly the same."""
        [ours] = self._by_files([span])
        shared = {f: len(ours & f) / len(ours | f) for f in self._wholes if ours & f}
        best = max(shared, key=shared.__getitem__, default=None)
        return self.by_result[self._wholes[best][-1][1]][0] if best else None

    def _same(self, span: Span, others: _ByFiles) -> list[str]:
        """The last commit of each span with the same patch. Only those of its files are read."""
        if not others:
            return []
        [files] = self._by_files([span])
        alike = others.get(files, []) if files else []
        if unread := [each for each in (span, *alike) if alike and each not in self._patch_ids]:
            patches = self._diffs(unread, "--patch", "-U0", "--full-index")
            digests = (sha256(os.fsencode(_PLACES.sub("", patch))).digest() for patch in patches)
            self._patch_ids |= zip(unread, digests, strict=True)
        return [other[1] for other in alike if self._patch_ids[other] == self._patch_ids[span]]

    def _by_files(self, spans: Sequence[Span]) -> _ByFiles:
        found = defaultdict(list)
        for span, listed in zip(spans, self._diffs(spans, "--name-status"), strict=True):
            found[frozenset(line[2:] for line in listed.splitlines())].append(span)
        return dict(found)

    def _diffs(self, spans: Sequence[Span], *options: str) -> list[str]:
        """With one process, since there may be thousands."""
        tree_of = self._repo.objects.tree_id
        pairs = [tuple(self._trees.get(end) or tree_of(end) for end in span) for span in spans]
        asked = "".join(f"{old} {new}\n" for old, new in pairs).encode()
        said = self._repo.git.text("diff-tree", "--stdin", "-r", *options, stdin=asked)
        return _TREES.split(f"{said}\n")[3::3]


def contents(store: Store, typed: str) -> Contents:
    """The runs and the other commits in a range: `A..B`, or `A` for all since then."""
    repo, results, found, others = store.repo, Results(store), dict[str, RunRecord](), []
    start, _, end = typed.replace("...", "..").partition("..")
    start, end = (_commit(repo, name or "HEAD") for name in (start, end))
    for commit in reversed(commits(repo, f"{start}..{end}")):
        runs = [results.known[name] for name in claimed_by([commit]) if name in results.known]
        if not runs and len(commit.parents) == 1 and commit.parents[0] in repo.objects:
            # A run that was merged as it is has commits of its own to show for it.
            alike = results.with_change((commit.parents[0], commit.id))
            runs = [r for r in alike if not any(repo.contains(c, r.result) for c in (start, end))]
            runs = runs[-1:]
        found |= {run.id: run for run in runs}
        if not (runs or len(commit.parents) > 1):
            others.append(commit)
    return Contents(list(found.values()), others)


def _commit(repo: Repository, name: str) -> str:
    if (commit := repo.resolve(name)) is None:
        raise SfgError(f"There is no commit `{one_line(name)}`. Give a range such as v1.2..HEAD.")
    return commit
