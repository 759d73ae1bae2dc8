"""The repositories that the user has registered: a setting like `secrets.json`, and not state."""

import contextlib
import fcntl
import itertools
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from sfg.catalog.errors import NotFoundError, SfgError
from sfg.catalog.names import SLUG, slug
from sfg.catalog.text import one_line, suggestion
from sfg.controller.engine.machine import personal
from sfg.gitstore.repository import Repository
from sfg.gitstore.store import Store


class Project(NamedTuple):
    name: str
    path: Path
    branch: str | None = None
    """What is watched, whatever is checked out."""

    def repository(self) -> Repository:
        with contextlib.suppress(SfgError):
            # Once its `.git` is gone, a folder may be part of some repository around it.
            if _root(repo := Repository(self.path)) == self.path.resolve():
                return repo
        raise SfgError(
            f"There is no repository that can be opened at {self.path}. If it has moved, run "
            f"`sfg projects add --name {self.name}` there. Or `sfg projects remove {self.name}`."
        )

    def store(self) -> Store:
        repo = self.repository()
        if self.branch and repo.branch_tip(self.branch) is None:
            raise SfgError(
                f"The watched branch `{self.branch}` has no commit in {self.path}. Commit to it, "
                "or name another there with `sfg projects add --branch NAME`."
            )
        return Store(repo, self.branch)


class _Entry(msgspec.Struct):
    path: str
    branch: str


class _Listing(msgspec.Struct):
    projects: dict[str, _Entry] = {}


def file() -> Path:
    return personal.path().with_name("projects.json")


def registered() -> list[Project]:
    try:
        content = json.loads(file().read_bytes().strip() or b"{}")
        entries = msgspec.convert(content, _Listing).projects
        for name, entry in entries.items():
            if not (SLUG.fullmatch(name) and Path(entry.path).is_absolute()):
                raise ValueError(f"`{name}` needs a name of a-z0-9_- and an absolute path")
    except FileNotFoundError:
        return []
    except (ValueError, msgspec.ValidationError) as error:
        raise SfgError(
            f"{file()} is no list of projects: {one_line(str(error))}. Correct it, or delete it "
            "and add them again."
        ) from None
    return [Project(name, Path(e.path), e.branch) for name, e in sorted(entries.items())]


def find(name_or_path: str) -> Project:
    """By its name, or by any folder of it or of a worktree that is linked to it."""
    known = registered()
    found = next((project for project in known if project.name == name_or_path), None)
    if found is None and name_or_path and "\0" not in name_or_path:
        path = Path(os.path.realpath(os.path.expanduser(name_or_path)))  # noqa: PTH111
        found = next((project for project in known if project.path == path), None)
        with contextlib.suppress(SfgError, OSError):
            # A mistyped name must not mean the project that has a folder of that name.
            if name_or_path == "." or not SLUG.fullmatch(name_or_path) or (path / ".git").exists():
                found = found or holding(Repository(path))
    if found is None:
        hint = suggestion(name_or_path, (project.name for project in known))
        raise NotFoundError(
            f"`{one_line(name_or_path)}` is not a registered project.{hint} `sfg projects list` "
            "shows those that are, and `sfg projects add DIR` registers one."
        )
    return found


def holding(repo: Repository) -> Project | None:
    return next((each for each in registered() if _common_dir(each) == repo.common_dir), None)


def add(path: Path, name: str | None = None, branch: str | None = None) -> Project:
    """Adding a repository again changes only what is named. The default branch is the current."""
    repo = Repository(path)
    if name is not None and not SLUG.fullmatch(name):
        raise SfgError(f"A project's name is made of a-z, 0-9, _ and -. Try `{slug(name)}`.")
    if branch is not None and repo.branch_tip(branch) is None:
        raise SfgError(f"There is no branch `{one_line(branch)}` in {_root(repo)}.")
    with _editing() as known:
        old = holding(repo)
        if (branch := branch or (old and old.branch) or repo.current_branch()) is None:
            raise SfgError("No branch is checked out. Name the one to watch with --branch.")
        if old:
            del known[old.name]
        root = old.path if old else _main_checkout(repo)
        name = name or (old.name if old else _free_name(root, known))
        # The name of a project that is gone can be taken over: that is how one is moved.
        if name in known and _common_dir(known[name]):
            raise SfgError(f"`{name}` is the name of {known[name].path}. Choose another --name.")
        known[name] = Project(name, root, branch)
    return known[name]


def remove(name_or_path: str) -> Project:
    with _editing() as known:
        return known.pop(find(name_or_path).name)


@contextlib.contextmanager
def _editing() -> Iterator[dict[str, Project]]:
    """One editor at a time. A reader sees the old file or the new one."""
    file().parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with file().with_suffix(".lock").open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        known = {project.name: project for project in registered()}
        yield known
        entries = {p.name: {"path": str(p.path), "branch": p.branch} for p in known.values()}
        draft = (real := file().resolve()).with_suffix(".new")
        draft.write_text(json.dumps({"projects": entries}, indent=2) + "\n")
        draft.replace(real)


def _root(repo: Repository) -> Path:
    return repo.checkout or repo.git_dir


def _main_checkout(repo: Repository) -> Path:
    """Linked worktrees come and go. One stands for its repository only if that has no other."""
    if repo.git_dir != repo.common_dir and repo.common_dir.name == ".git":
        return Repository(repo.common_dir).checkout or _root(repo)
    return _root(repo)


def _common_dir(project: Project) -> Path | None:
    try:
        return project.repository().common_dir
    except (SfgError, OSError):
        return None


def _free_name(root: Path, taken: dict[str, Project]) -> str:
    stem = slug(root.name.removesuffix(".git"))[:72]
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(name for name in names if name not in taken)
