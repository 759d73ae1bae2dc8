"""The attempt behind each line of a file. A trailer says where to look, and the record decides."""

import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from sfg.catalog.errors import SfgError
from sfg.catalog.text import listing
from sfg.gitstore.commits import commit_at
from sfg.gitstore.provenance import attribution
from sfg.gitstore.provenance.results import Results
from sfg.gitstore.provenance.trailers import claimed_by, claims
from sfg.gitstore.records import Attempt, RunRecord, Source
from sfg.gitstore.signing.audit import distrust
from sfg.gitstore.signing.seal import Keys
from sfg.gitstore.signing.signoffs import signoffs
from sfg.gitstore.store import Stored

Via = Literal["commit", "trailer", "patch"]
Why = Literal["uncommitted", "no_run", "edited", "ambiguous", "unconfirmed", "shallow"]
_ENTRY = re.compile(r"(?ms)^([0-9a-f]{40}) (\d+) (\d+) (\d+)$.*?^filename ([^\n]*)")
_UNCOMMITTED = "0" * 40
_MOST_RIVALS = 10


class Authorship(Struct, frozen=True, kw_only=True):
    commit: str | None
    """The one that `git blame` names."""
    run: str | None = None
    stage: str | None = None
    attempt: int | None = None
    host: str | None = None
    model: str | None = None
    source: Source | None = None
    """Where the work was really done, if `run` only took it over."""
    approvers: list[attribution.Word] = []
    """Those whose gate showed the line."""
    via: Via | None = None
    """The commit is the run's own, or a copy that a trailer or its patch gave away."""
    unknown: Why | None = None
    message: str | None = None


class Lines(NamedTuple):
    first: int
    last: int
    by: Authorship


class _Place(NamedTuple):
    commit: str
    path: str
    line: int


class Blame:
    def __init__(self, results: Results, keys: Keys) -> None:
        self._results, self._store, self._repo = results, results.store, results.store.repo
        self._keys = keys
        self._own, self._makers = cache(self._find_own), cache(self._find_makers)
        self._words = cache(self._find_words)

    def of(self, path: str, first: int, last: int) -> list[Lines]:
        """`path` is from the top of the checkout, whose file is read as it stands."""
        places = self._git_blame(path, range(first, last + 1))
        numbers = defaultdict(list)
        for number, place in places.items():
            numbers[place.commit, place.path].append(number)
        found: dict[int, Authorship] = {}
        for (commit, then), ours in numbers.items():
            traced = self._trace(commit, then, [places[number].line for number in ours])
            found |= {number: traced[places[number].line] for number in ours}
        grouped: list[Lines] = []
        for number, by in sorted(found.items()):
            begun = grouped.pop().first if grouped and grouped[-1].by == by else number
            grouped.append(Lines(begun, number, by))
        return grouped

    def _git_blame(self, path: str, lines: Sequence[int], *options: str) -> dict[int, _Place]:
        plain = ("--incremental", "--no-textconv", "--no-ignore-revs-file")
        span = f"-L{min(lines)},{max(lines)}"
        said = self._repo.git.text("blame", *plain, span, *options, "--", path)
        return {
            int(now) + offset: _Place(commit, _unquoted(name), int(then) + offset)
            for commit, then, now, size, name in _ENTRY.findall(said)
            for offset in range(int(size))
        }

    def _trace(self, commit: str, path: str, lines: list[int]) -> dict[int, Authorship]:
        if commit == _UNCOMMITTED:
            return dict.fromkeys(lines, Authorship(commit=None, unknown="uncommitted"))
        if whose := self._cut_off(commit) or self._own(commit):
            return dict.fromkeys(lines, whose)
        found, troubles = dict[int, Authorship](), list[str]()
        if named := claimed_by([commit_at(self._repo.objects, commit)]):
            for original in self._claimed(commit, troubles):
                found = dict(self._copied(original, commit, path, lines, "trailer")) | found
                if found.keys() >= set(lines):
                    break
        else:
            found = self._by_patch(commit, path, lines)
        rest = self._unknown(commit, named, troubles)
        return {line: found.get(line, rest) for line in lines}

    def _by_patch(self, commit: str, path: str, lines: list[int]) -> dict[int, Authorship]:
        """Only if one run alone can have been its original."""
        rivals = defaultdict[int, dict[str | None, Authorship]](dict)
        for original in islice(self._alike(commit), _MOST_RIVALS):
            for line, by in self._copied(original, commit, path, lines, "patch"):
                run = self._results.load(by.run).state.run if by.run else None
                if not (run and self._repo.contains(run.catalog_commit, commit)):
                    rivals[line].setdefault(by.run, by)
        return {line: _one_of([*runs.values()]) for line, runs in rivals.items()}

    def _copied(
        self, original: str, commit: str, path: str, lines: list[int], via: Via
    ) -> Iterator[tuple[int, Authorship]]:
        for line, place in self._blame_as_child(original, commit, path, lines).items():
            if own := self._cut_off(place.commit) or self._own(place.commit):
                yield line, replace(own, commit=commit, via=own.via and via)

    def _blame_as_child(
        self, parent: str, commit: str, path: str, lines: list[int]
    ) -> dict[int, _Place]:
        """As if the copy had been made on top of the original, so that git lines the two up."""
        with tempfile.NamedTemporaryFile("w") as graft:
            print(commit, parent, file=graft, flush=True)
            return self._git_blame(path, lines, "-S", graft.name, commit)

    def _claimed(self, commit: str, troubles: list[str]) -> Iterator[str]:
        """What its trailers say that it copies, the latest work first."""
        said, snapshots, results = claims(commit_at(self._repo.objects, commit).message), [], []
        for name in dict.fromkeys(claim.run for claim in said):
            try:
                makers = self._makers(name)
            except SfgError as error:
                troubles.append(str(error))
                continue
            named = {(claim.stage, claim.attempt) for claim in said if claim.run == name}
            ended = [a for stage, a in makers.values() if (stage, a.number) in named]
            snapshots += [(attempt.started_at, attempt.snapshot) for attempt in ended]
            run = self._results.load(name).state.run
            results += [(run.created_at, run.result)] if run.result else []
        # A rebase copies one attempt, and a squash all.
        for times in (snapshots, results) if len(said) == 1 else (results, snapshots):
            yield from dict.fromkeys(str(tip) for _, tip in sorted(times, reverse=True))

    def _alike(self, commit: str) -> Iterator[str]:
        """Runs' commits that make its very change. One that has it in its past is no original."""
        if len(parents := self._repo.objects.parents(commit)) == 1:
            span = (parents[0], commit)
            whole = [str(run.result) for run in reversed(self._results.with_change(span))]
            alike = dict.fromkeys(whole or self._results.steps_with_change(span))
            # Clocks can be wrong, so they only choose among several.
            read = self._repo.objects.commit
            older = [tip for tip in alike if read(tip).commit_time <= read(commit).commit_time]
            yield from (tip for tip in older or alike if not self._repo.contains(tip, commit))

    def _cut_off(self, commit: str) -> Authorship | None:
        """Git blames all that is older than a shallow clone on its first commit."""
        if not (self._repo.is_shallow and self._repo.objects.parents(commit)):
            return None
        if commit not in (self._repo.common_dir / "shallow").read_text():
            return None
        message = "This shallow clone's history ends here. Run `git fetch --unshallow`."
        return Authorship(commit=commit, unknown="shallow", message=message)

    def _unknown(self, commit: str, named: list[str], troubles: list[str]) -> Authorship:
        made = commit_at(self._repo.objects, commit)
        why: Why = "unconfirmed" if troubles else "edited" if named else "no_run"
        if troubles:
            message = (
                f"Its trailers name {listing(named)}, which cannot be confirmed. {troubles[0]}"
            )
        elif named:
            message = f"Its trailers name {listing(named)}, but no attempt there wrote this."
        else:
            message = f"By {made.author.name}, and from no run that is known here."
            message = f"{message} {self._results.blind_spot}".rstrip()
        return Authorship(commit=commit, unknown=why, message=message)

    def _find_makers(self, run_id: str) -> dict[str, tuple[str, Attempt]]:
        return attribution.makers(self._repo, self._results.load(run_id).state)

    def _made(self, run_id: str, commit: str) -> tuple[str, Attempt] | None:
        try:
            return self._makers(run_id).get(commit)
        except SfgError:
            return None

    def _find_own(self, commit: str) -> Authorship | None:
        """If a record has this very commit: that of the run that it names, or of a fork."""
        named = claimed_by([commit_at(self._repo.objects, commit)])
        if len(named) != 1 or (stored := self._carrier(named[0], commit)) is None:
            return None
        run_id = stored.state.run.id
        stage, attempt = self._makers(run_id)[commit]
        seen = (w for w in self._words(run_id) if self._repo.contains(w.subject, commit))
        doubt = distrust(self._store, stored, self._keys) if self._keys.current else None
        return Authorship(
            commit=commit,
            run=run_id,
            stage=stage,
            attempt=attempt.number,
            host=attempt.host,
            model=attempt.model,
            source=attempt.source,
            approvers=list(seen),
            via="commit",
            message=doubt and f"The record of {run_id} cannot be trusted. {doubt}",
        )

    def _carrier(self, run_id: str, commit: str) -> Stored | None:
        """The run that brought the commit here, and so had the gates."""
        runs = [self._results.load(run_id).state.run] if self._made(run_id, commit) else []
        if not any(run.result and self._repo.contains("HEAD", run.result) for run in runs):
            forks = reversed(self._results.forks_of(run_id))
            runs += (fork for fork in forks if self._made(fork.id, commit))
        runs = sorted(runs, key=self._arrival, reverse=True) if len(runs) > 1 else runs
        return self._results.load(runs[0].id) if runs else None

    def _arrival(self, run: RunRecord) -> tuple[bool, bool]:
        """Whether its last commit is here, or a copy of it; and whether it has one at all."""
        if run.result is None:
            return False, False
        last = claims(commit_at(self._repo.objects, run.result).message)[:1]
        words = [f"--grep=Sfg-{w}$" for c in last for w in (f"Run: {c.run}", f"Stage: {c.stage}")]
        is_copied = words and self._repo.git.text("rev-list", "-1", "--all-match", *words, "HEAD")
        return bool(is_copied) or self._repo.contains("HEAD", run.result), True

    def _find_words(self, run_id: str) -> list[attribution.Word]:
        stored = self._results.load(run_id)
        said = attribution.words(stored.state, signoffs(self._store, stored))
        return [word for word in said if word.approves]


def _one_of(rivals: list[Authorship]) -> Authorship:
    if len(names := sorted(by.run for by in rivals if by.run)) <= 1:
        return rivals[0]
    message = f"It names no run, and several made this same change: {listing(names)}."
    return Authorship(commit=rivals[0].commit, unknown="ambiguous", message=message)


def _unquoted(name: str) -> str:
    """Git writes an unusual path as C would."""
    if not name.startswith('"'):
        return name
    return os.fsdecode(os.fsencode(name[1:-1]).decode("unicode_escape").encode("latin-1"))
