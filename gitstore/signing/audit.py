"""Whether a run's record is as its controllers wrote it. This needs no network."""

import contextlib
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from sfg.catalog.errors import SfgError
from sfg.catalog.names import RETIRED_SECRETS, SIGNING_SECRET
from sfg.catalog.text import listing, one_line
from sfg.gitstore.commits import commit_at
from sfg.gitstore.objects import SUBMODULE, TREE, Entry, ObjectError, Objects
from sfg.gitstore.signing.seal import Keys, sealing_key_id
from sfg.gitstore.signing.signoffs import Signoff, signoffs
from sfg.gitstore.store import Store, Stored

FaultKind = Literal["unsealed", "broken", "unknown_key", "damaged"]


class Fault(Struct, frozen=True, kw_only=True):
    """The first commit that cannot be believed."""

    kind: FaultKind
    commit: str
    subject: str
    message: str
    last_good: str | None
    changes: list[str] = []
    """The run's files that it adds or alters."""


class Audit(Struct, frozen=True, kw_only=True):
    run: str
    tip: str
    ok: bool
    sealed: bool
    """Whether a seal that holds covers all of it."""
    commits: int
    unsealed_commits: int
    keys: list[str]
    """The ids of the secrets that it is sealed with, oldest first."""
    first_bad: Fault | None
    decisions: list[Signoff]
    problems: list[str]


def audit(store: Store, run_id: str, keys: Keys, *, require_signed: bool = False) -> Audit:
    tip = store.tip(run_id)
    if tip is None or (tip not in store.objects and store.live_tip(run_id) is None):
        store.load(run_id)  # It raises, and says why the run is not here.
    chain = _Chain(store.objects, str(tip), keys)
    fault = chain.first_bad() or (chain.first_unsealed() if require_signed else None)
    problems, decisions = [fault.message] if fault else [], []
    try:
        decisions = signoffs(store, store.load(run_id, tip))
    except SfgError as error:
        problems.append(str(error))
    problems += [f"{said.gate}: {said.problem}" for said in decisions if said.problem]
    return Audit(
        run=run_id,
        tip=str(tip),
        ok=not problems,
        sealed=chain.is_sealed and (fault is None or fault.kind == "unsealed"),
        commits=len(chain.commits),
        unsealed_commits=chain.seals.count("unsealed"),
        keys=chain.key_ids(),
        first_bad=fault,
        decisions=decisions,
        problems=problems,
    )


def distrust(store: Store, stored: Stored, keys: Keys) -> str | None:
    """Why a holder of these keys must not build on the run. None if it may."""
    run, run_id = stored.state.run, stored.state.run.id
    if keys.current is None:
        if not keys.may_follow(store.objects.commit(stored.tip).read_raw()):
            return f"It is sealed, and {SIGNING_SECRET} is not set here."
        is_from_remote = run.home == "remote" or store.is_published(run)
        if is_from_remote and store.watched_layout().has_approvers:
            return "It is not sealed, as `approvers` asks of a run that comes from a remote."
        return None
    chain = _Chain(store.objects, stored.tip, keys)
    if fault := chain.first_bad():
        return f"{fault.message} See `sfg verify {run_id}`."
    if not chain.is_sealed:
        return f"It is not sealed. If you know it to be genuine, run `sfg seal {run_id}`."
    return None


def commit_to_seal(found: Audit) -> str:
    """The tip, unless a seal on it would cover up a fault."""
    if (fault := found.first_bad) and fault.kind != "unknown_key":
        raise SfgError(f"{fault.message} A seal would hide that. See `sfg verify {found.run}`.")
    return found.tip


def commit_to_restore(store: Store, found: Audit, keys: Keys) -> str:
    """The run's newest commit whose seal holds."""
    if found.first_bad is None:
        raise SfgError(f"No commit of {found.run} is bad, so there is nothing to undo.")
    if found.first_bad.kind == "damaged":
        raise SfgError(f"{found.first_bad.message} Fetch the run into a new clone.")
    if found.first_bad.last_good is None:
        raise SfgError(f"No seal of {found.run} holds here, so there is nothing to go back to.")
    # A forgery may follow an early commit, and have the true tip as a further parent.
    good = found.first_bad.last_good
    later = store.repo.git.text(
        "rev-list", "--topo-order", "--ancestry-path", f"{good}..{found.tip}"
    )
    for commit in later.split():
        with contextlib.suppress(SfgError):
            if keys.may_follow(store.objects.commit(commit).read_raw()):
                return store.load(found.run, commit).tip
    return good


class _Chain:
    """A run's commits since its admission, oldest first. Earlier rejections hold no work."""

    def __init__(self, objects: Objects, tip: str, keys: Keys) -> None:
        self._objects, self._keys = objects, keys
        self._lost: str | None = None
        """A commit that cannot be read, where the walk back had to stop."""
        self.commits = list(self._walk_back(tip))[::-1]
        self._contents = [objects.commit(commit).read_raw() for commit in self.commits]
        self.seals = [keys.check(content) for content in self._contents]

    def _walk_back(self, tip: str) -> Iterator[str]:
        commit: str | None = tip
        while commit is not None:
            try:
                parents = self._objects.parents(commit)
                if commit != tip and self._objects.entry(commit, "pipeline.json") is None:
                    return
            except ObjectError:
                self._lost = commit
                return
            yield commit
            commit = parents[0] if parents else None

    @property
    def is_sealed(self) -> bool:
        return self.seals[-1:] == ["sealed"]

    def key_ids(self) -> list[str]:
        return list(dict.fromkeys(filter(None, map(sealing_key_id, self._contents))))

    def first_bad(self) -> Fault | None:
        if self._lost is not None:
            message = f"The commit {self._lost[:12]} is missing or damaged."
            return Fault(
                kind="damaged", commit=self._lost, subject="", message=message, last_good=None
            )
        return self._first_damaged() or self._first_uncovered()

    def first_unsealed(self) -> Fault | None:
        if "unsealed" not in self.seals:
            return None
        return self._fault(self.seals.index("unsealed"), "unsealed", "has no seal")

    def _first_uncovered(self) -> Fault | None:
        """A seal that holds vouches for every commit before it, under whichever key."""
        if self.is_sealed or set(self.seals) == {"unsealed"}:
            return None
        place = max((n + 1 for n, seal in enumerate(self.seals) if seal == "sealed"), default=0)
        rest = self.seals[place:]
        if "broken" not in rest and rest[-1] == "unknown_key":
            place += rest.index("unknown_key")
            ours = f"the secrets here are {listing(self._keys.ids)}" if self._keys.ids else ""
            fix = f"Put that one in {RETIRED_SECRETS}" if ours else f"Set {SIGNING_SECRET}"
            key = sealing_key_id(self._contents[place])
            said = f"is sealed with the secret {key}, and {ours or 'there is none here'}. {fix}"
            return self._fault(place, "unknown_key", said)
        if rest[0] == "unsealed":
            return self._fault(place, "broken", "has no seal, in a run that is sealed")
        return self._fault(place, "broken", "is not what was sealed")

    def _first_damaged(self) -> Fault | None:
        """Reading an object checks it against its hash, which git itself often does not."""
        seen: set[str] = set()
        for place, commit in enumerate(self.commits):
            try:
                self._read_tree(self._objects.tree_id(commit), None, seen)
                for linked in self._objects.parents(commit)[1:]:
                    self._read_changes(linked, seen)
            except ObjectError as error:
                return self._fault(place, "damaged", f"cannot be read whole. {str(error)[:-1]}")
        return None

    def _read_changes(self, commit: str, seen: set[str]) -> None:
        """Of code, only what the commit changes: the project may be huge."""
        before = [parent for parent in self._objects.parents(commit) if parent in self._objects]
        if before or not self._objects.parents(commit):  # Or a shallow clone ends here.
            against = self._objects.tree_id(before[0]) if before else None
            self._read_tree(self._objects.tree_id(commit), against, seen)

    def _read_tree(self, tree: str, against: str | None, seen: set[str]) -> None:
        for _, entry in self._new_files(tree, against, seen):
            if entry.mode != SUBMODULE and entry.id not in seen:
                seen.add(entry.id)
                self._objects.read(entry.id)

    def _new_files(
        self, top: str, against: str | None, seen: set[str]
    ) -> Iterator[tuple[str, Entry]]:
        """With no recursion, and each folder once: a stranger's letter may be of any shape."""
        ahead = [("", top, against)]
        while ahead:
            folder, tree, against = ahead.pop()
            if tree in seen or tree == against:
                continue
            seen.add(tree)
            old = self._objects.children(against) if against else {}
            for name, entry in self._objects.children(tree).items():
                if entry.mode == TREE:
                    was = old[name].id if name in old and old[name].mode == TREE else None
                    ahead.append((f"{folder}{name}/", entry.id, was))
                elif entry != old.get(name):
                    yield folder + name, entry

    def _fault(self, place: int, kind: FaultKind, said: str) -> Fault:
        commit, before = self.commits[place], self.commits[place - 1] if place else None
        subject = one_line(commit_at(self._objects, commit).subject, 100)
        old, new = before and self._objects.tree_id(before), self._objects.tree_id(commit)
        files = self._new_files(new, old, set()) if kind == "broken" else ()
        return Fault(
            kind=kind,
            commit=commit,
            subject=subject,
            message=f"The commit {commit[:12]} {said}.",
            last_good=before if before and self.seals[place - 1] == "sealed" else None,
            changes=sorted(one_line(path) for path, _ in files),
        )
