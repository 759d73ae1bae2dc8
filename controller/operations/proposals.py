"""A tool never changes the catalog. It commits to a branch, which a person may merge."""

import contextlib
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from sfg.catalog.agent_codes import AgentError, Code
from sfg.catalog.catalog import Catalog
from sfg.catalog.errors import SfgError
from sfg.catalog.text import one_line, printable
from sfg.catalog.tree import check_size, resolve
from sfg.controller.agents.caller import Caller
from sfg.controller.engine.attempts.environment import known_secrets
from sfg.controller.engine.machine.personal import THIS_MACHINE
from sfg.gitstore.code import is_in_use, merge
from sfg.gitstore.objects import EXECUTABLE, FILE, SFG, TREE, Identity, Objects
from sfg.gitstore.refs import LostRaceError, Refs, Update
from sfg.gitstore.trees import CommitTree

OPERATORS_BRANCH = "sfg/proposal"
_TRAILER = "Sfg-Proposal"


def author_of(caller: Caller) -> Identity:
    """Under whose name a tool's work is recorded."""
    if session := caller.session:
        return Identity(f"agent:{session.agent}", f"{session.id}@sfg.localhost")
    if caller.agent:
        return Identity(f"agent:{caller.agent.id}", SFG.email)
    user = caller.store.repo.user()
    return Identity(user.name + " (assistant)" * (caller.client == "assistant"), user.email)


def branch_of(caller: Caller) -> str:
    return caller.session.proposal_branch if caller.session else OPERATORS_BRANCH


def seen_by(caller: Caller) -> str:
    """The commit whose catalog the caller sees: the watched tip, with its proposal laid over."""
    repo, watched = caller.store.repo, caller.store.watched_tip()
    tip = repo.ref(f"refs/heads/{branch_of(caller)}")
    if tip is None or repo.contains(watched, tip):
        return watched
    merged = merge(repo, [watched, tip], "Take in the watched branch")
    return tip if merged.conflicts else merged.commit


def catalog_at(caller: Caller, commit: str) -> Catalog:
    return Catalog(CommitTree(caller.store.repo, commit), THIS_MACHINE)


def propose(
    caller: Caller, changes: Mapping[str, bytes | None], subject: str, on: str | None = None
) -> dict[str, Any]:
    """Commit the changes, where None deletes. `on` is the commit that they were checked against."""
    store, branch = caller.store, branch_of(caller)
    repo, objects, ref = store.repo, store.objects, f"refs/heads/{branch}"
    tip, base = repo.ref(ref), seen_by(caller)
    moved = SfgError(f"{branch} or the watched branch has just moved. Nothing changed: try again.")
    if on not in (None, base):
        raise moved
    _check_branch(caller, branch, base)
    secrets = known_secrets(repo, catalog_at(caller, store.watched_tip()).manifest)
    tree = objects.tree_id(base)
    for path, content in changes.items():
        _check_path(objects, base, path)
        check_size(len(content or b""))
        if secrets.data(written := path.encode() + b"\n" + (content or b"")) != written:
            raise SfgError(f"{secrets.text(path)} would hold a secret. Name its variable instead.")
    for path, content in changes.items():
        if content is None:
            tree = _without(objects, tree, path)
        else:
            tree = objects.write_tree({path: content}, tree)
    if tree == objects.tree_id(base):
        return {"branch": branch, "commit": base, "files": [], "note": "Nothing needed to change."}

    text = printable(secrets.text(subject)).strip()
    message = text + ("\n" if "\n\n" in text else "\n\n") + f"{_TRAILER}: {branch}"
    commit = objects.write_commit(tree, [base], message, datetime.now(UTC), author_of(caller))
    with contextlib.closing(Refs(repo)) as refs:
        try:
            refs.update([Update(ref, tip, commit)], durable=True)
        except LostRaceError:
            raise moved from None
    where = f"the branch {branch}" + ", which is not pushed" * bool(store.remote)
    note = f"Committed on {where}. Nothing takes effect until a person merges it."
    return {"branch": branch, "commit": commit, "files": list(changes), "note": note}


def _check_branch(caller: Caller, branch: str, base: str) -> None:
    store, repo = caller.store, caller.store.repo
    default = repo.default_branch(store.remote) if store.remote else None
    if branch in (store.layout.branch, store.watched_layout().branch, default):
        raise SfgError(f"{branch} is the watched branch, so nothing can be proposed on it.")
    if is_in_use(repo, f"refs/heads/{branch}"):
        raise SfgError(f"{branch} is checked out. Nothing is added to it until it is not.")
    mark = re.compile(rf"^{_TRAILER}: {re.escape(branch)}$", re.MULTILINE)
    if (tip := repo.ref(f"refs/heads/{branch}")) is None or base == store.watched_tip():
        return
    if not mark.search(store.objects.commit(tip).message):
        raise SfgError(f"Someone else has committed on {branch}. Merge it, or delete it.")
    if not repo.contains(base, store.watched_tip()):
        message = f"{branch} conflicts with the watched branch. A person has to merge or delete it."
        raise AgentError(Code.CONFLICT, message)


def _check_path(objects: Objects, commit: str, path: str) -> None:
    parts = path.split("/")
    is_plain = path == resolve(path) != "." and path.isprintable()
    if not is_plain or any(part.lower().rstrip(". ") in (".git", "git~1") for part in parts):
        raise SfgError(f"`{one_line(path)}` is not a plain path inside the repository.")
    for end in range(1, len(parts) + 1):
        found = objects.entry(commit, prefix := "/".join(parts[:end]))
        if found and found.mode not in ((FILE, EXECUTABLE) if prefix == path else (TREE,)):
            kind = "file" if prefix == path else "folder"
            raise SfgError(f"{path} cannot be written: {prefix} is not a plain {kind}.")


def _without(objects: Objects, tree: str, path: str) -> str:
    name, _, rest = path.partition("/")
    entries = objects.children(tree)
    if (found := entries.pop(name, None)) and rest:
        inner = _without(objects, found.id, rest)
        if objects.children(inner):
            entries[name] = found._replace(id=inner)
    return objects.write_tree(entries)
