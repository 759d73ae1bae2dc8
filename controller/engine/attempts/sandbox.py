"""The sandbox: bubblewrap, with the machine read-only and the user's credentials out of sight."""

import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Literal, NamedTuple

from sfg.catalog.manifest import Manifest
from sfg.catalog.text import one_line
from sfg.controller.engine.attempts import exposure
from sfg.controller.engine.machine.home import Desk
from sfg.gitstore.files import remove, reset
from sfg.gitstore.redaction import Redactor
from sfg.gitstore.repository import Repository
from sfg.gitstore.standin import StandIn
from sfg.gitstore.worktree import Worktree

_BASE = (
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
    *("--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL", "--die-with-parent"),
)
_TMP = Path("/tmp")
# Where these lead to a read-only place they are unset, and the tools use the stage's own home.
_WHERE_TOOLS_WRITE = ("CARGO_HOME", "GOPATH", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME")


@cache
def _program() -> str | None:
    return shutil.which("bwrap")


@cache
def obstacle() -> str | None:
    """Why this machine has no sandbox, with the fix. None if it has one."""
    if (program := _program()) is None:
        return "bubblewrap, which is for Linux, is not on PATH. Install the package `bubblewrap`."
    tried = subprocess.run([program, *_BASE, "/bin/sh", "-c", ":"], capture_output=True)
    if tried.returncode == 0:
        return None
    return (
        f"bubblewrap does not work here ({one_line(os.fsdecode(tried.stderr))}). It needs user "
        "namespaces, which a container or Ubuntu's AppArmor rules may have to be told to allow."
    )


class Mount(NamedTuple):
    """`own` is a folder of the stage's in the place of one of the machine's."""

    at: Path
    kind: Literal["read", "write", "own", "hide"]
    source: Path | None = None


@dataclass(frozen=True)
class Sandbox:
    """The one that an attempt's programs and its checks run in, one after another."""

    mounts: Sequence[Mount]
    network: bool
    blank: Path
    """An empty file, to cover others with."""
    unset: Sequence[str]

    def wrap(self, argv: Sequence[str], cwd: Path, readable: Iterable[Path] = ()) -> list[str]:
        options = [*_BASE, "--setenv", "TMPDIR", str(_TMP)]
        options += (word for name in self.unset for word in ("--unsetenv", name))
        layers = _layered([*self.mounts, *_readable(readable)])
        _clear_the_ways(layers)
        options += (word for mount, _ in layers for word in self._options(mount))
        offline = [] if self.network else ["--unshare-net"]
        return [str(_program()), *options, *offline, "--chdir", str(cwd), "--", *argv]

    def covering(self, files: Mapping[Path, Path]) -> "Sandbox":
        """With each of those files seen, read-only, with the content of another."""
        covers = (Mount(at, "read", source) for at, source in files.items())
        return replace(self, mounts=[*self.mounts, *covers])

    def _options(self, mount: Mount) -> list[str]:
        at, source = str(mount.at), str(mount.source or mount.at)
        if mount.kind == "hide":
            return ["--tmpfs", at] if mount.at.is_dir() else ["--ro-bind", str(self.blank), at]
        return ["--ro-bind-try" if mount.kind == "read" else "--bind", source, at]


def _layered(mounts: Iterable[Mount]) -> list[tuple[Mount, Mount]]:
    """Those that make a difference, outermost first, each with the one that it lies on.

    Of two at the same place, the later counts.
    """
    laid = {os.sep: Mount(Path(os.sep), "read")}
    layers = []
    for at, mount in sorted({str(mount.at): mount for mount in mounts}.items()):
        above = at
        while (above := above.rpartition(os.sep)[0] or os.sep) not in laid:
            pass
        beneath = laid[above]
        is_visible = beneath.kind in ("read", "write")
        if mount.source or mount.kind == "write" or (mount.kind == "hide") == is_visible:
            laid[at] = mount
            layers.append((mount, beneath))
    return layers


def _ways(layers: Iterable[tuple[Mount, Mount]], own: Mount) -> set[str]:
    """The paths in a folder of the stage's own that lead to the mounts on top of it."""
    depth = len(own.at.parts)
    ends = (mount.at.parts[depth:] for mount, beneath in layers if beneath is own)
    return {way for end in ends for way in accumulate(end, os.path.join)}


def _clear_the_ways(layers: Sequence[tuple[Mount, Mount]]) -> None:
    """bubblewrap follows links to where it mounts, and an earlier stage may have left one."""
    for own in (mount for mount, _ in layers if mount.kind == "own"):
        # Outermost first, so that no link is looked through.
        for way in sorted(_ways(layers, own)):
            if os.path.islink(place := f"{own.source}/{way}"):  # noqa: PTH114
                remove(Path(place))


class Sandboxes:
    """Makes a run's sandboxes. What they have in common is worked out once."""

    def __init__(
        self,
        repo: Repository,
        desk: Desk,
        manifest: Manifest,
        env: Mapping[str, str],
        redactor: Redactor,
    ) -> None:
        self._repo, self._desk, self._home = repo, desk, exposure.home()
        self._stand_in = StandIn(repo, redactor)
        settings, in_place = manifest.worktree, manifest.isolation == "in-place"
        private, common = {self._home, _TMP}, repo.common_dir
        shown = {*exposure.shown(env, private), *self._stand_in.borrowed, repo.checkout or common}
        checkouts = [] if in_place else [repo.checkout or common, common.parent]
        hidden = [*exposure.hidden(checkouts), desk.home.parent, *self._stand_in.private]
        caches = (Path(path).expanduser() for path in settings.caches if path[0] in "~/")
        self._caches = [cache.resolve() for cache in caches]
        self._common = [
            *_readable(shown - private - {Path(os.sep)}),
            *(Mount(path.resolve(), "hide") for path in hidden if os.access(path, os.F_OK)),
            *_readable(Path(path).expanduser() for path in settings.readable),
        ]
        writable = (self._home, *self._caches)
        self._unset = [
            name
            for name in _WHERE_TOOLS_WRITE
            if name in env and not any(map(Path(env[name]).resolve().is_relative_to, writable))
        ]

    def make(
        self, worktree: Worktree, commit: str, writable: Iterable[Path], *, network: bool
    ) -> Sandbox:
        """For a worktree that has been moved to that commit."""
        folder = worktree.folder
        own = {_TMP: folder / "tmp"}
        if self._home.is_dir() and self._home.parent != self._home:
            own[self._home] = folder / "home"
        for made in (*own.values(), *self._caches):
            made.mkdir(parents=True, exist_ok=True)
        (blank := folder / "blank").touch()
        mounts = [
            *self._common,
            *(Mount(at, "own", source) for at, source in own.items()),
            *(Mount(path, "write") for path in (worktree.path, *writable, *self._caches)),
            *_readable([self._desk.run_folder, worktree.modules]),
            *self._git(worktree, commit),
        ]
        layers = _layered(mounts)
        # Each attempt gets an empty /tmp. The folders that bubblewrap mounts on can stay.
        for tmp in (mount for mount, _ in layers if mount.source == own[_TMP]):
            reset(own[_TMP], {way for way in _ways(layers, tmp) if (_TMP / way).is_dir()}, {})
        return Sandbox([mount for mount, _ in layers], network, blank, self._unset)

    def _git(self, worktree: Worktree, commit: str) -> Iterator[Mount]:
        """Each has a source, since it must lie on top of what is visible there already."""
        common, folder = self._repo.common_dir, worktree.folder
        objects, pointer = common / "objects", worktree.path / ".git"
        yield Mount(pointer, "read", pointer)
        if worktree.admin == common:
            # The stand-in covers the real git directory, so the history is lent from beside it.
            yield Mount(objects := folder / "objects", "read", common / "objects")
            yield Mount(common / "modules", "read", common / "modules")
        else:
            reset(folder / "settings", (), {"config": self._stand_in.config})
            yield Mount(common / "config", "read", folder / "settings/config")
        for file in self._stand_in.included:
            if file.is_relative_to(worktree.path) and not file.is_relative_to(common):
                yield Mount(file, "read", file)
        self._stand_in.furnish(folder / "git", commit, worktree.index, objects)
        yield Mount(worktree.admin, "write", folder / "git")


def _readable(paths: Iterable[Path]) -> Iterator[Mount]:
    """At the real place of each one's folder, since the home folder may be reached by a link."""
    found = (path for path in paths if os.access(path, os.R_OK))
    return (Mount(path.parent.resolve() / path.name, "read") for path in found)
