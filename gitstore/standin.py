"""The repository that a sandboxed stage sees: its own, with the real one's history borrowed.

So the stage can add, commit, stash and branch as it likes, and none of that reaches a real ref,
hook or setting. No git command of the controller's ever reads it.
"""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from sfg.gitstore.files import reset
from sfg.gitstore.redaction import Redactor
from sfg.gitstore.repository import Repository
from sfg.gitstore.submodules import LFS_SETTINGS

# What it takes for `git status` and `git diff` to say the same as outside, and no credential.
_CARRIED = re.compile(
    r"core\.(repositoryformatversion|autocrlf|eol|filemode|ignorecase|symlinks|quotepath)"
    r"|extensions\.partialclone|user\.(name|email)|init\.defaultbranch"
    r"|filter\..+\.(clean|smudge|process|required)"
    r"|remote\..+\.(url|fetch|promisor|partialclonefilter)|submodule\..+\.(url|active)"
)
_SHOWN = ("refs/heads", "refs/remotes", "refs/tags")
_FOLDERS = ("info", "objects", "objects/info", "refs")
_USER_INFO = re.compile(r"(?<=://)[^/]*@")


class StandIn:
    def __init__(self, repo: Repository, redactor: Redactor) -> None:
        with repo.git.meanwhile("config", "--list", "--show-origin", "-z") as configured:
            refs = repo.git.call("for-each-ref", "--format=%(objectname) %(refname)", *_SHOWN)[1]
            fields = configured()
        listed = [line.partition("\n") for line in fields[1::2]]
        origins = {Path(origin.removeprefix("file:")) for origin in fields[::2]}
        self.included = {file.resolve() for file in origins if file.is_absolute()}
        """The files that the real settings come from."""
        settings = [(key, value if found else "true") for key, found, value in listed]
        if shutil.which("git-lfs"):
            settings += [(s.partition("=")[0], s.partition("=")[2]) for s in LFS_SETTINGS]
        carried = (_setting(k, _USER_INFO.sub("", v)) for k, v in settings if _CARRIED.fullmatch(k))
        self.config = redactor.data(os.fsencode("[gc]\n\tauto = 0\n" + "".join(carried)))

        common = repo.common_dir
        lenders = os.fsdecode(_content(common / "objects/info/alternates")).splitlines()
        self.borrowed = [common, *((common / "objects" / line).resolve() for line in lenders)]
        self.private = [common / "config.worktree", *_submodule_settings(common / "modules")]
        """Further settings, which may hold credentials."""
        usual = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git/ignore")
        ignores = Path(dict(settings).get("core.excludesfile") or usual).expanduser()
        self._files = {
            "config": self.config,
            "packed-refs": refs,
            "info/exclude": _content(ignores) + b"\n" + _content(common / "info/exclude"),
            "info/attributes": _content(common / "info/attributes"),
            "shallow": _content(common / "shallow"),
        }

    def furnish(self, folder: Path, commit: str, index: Path, objects: Path) -> None:
        """Make `folder` a git directory with that commit checked out."""
        own = {"HEAD": commit, "objects/info/alternates": objects}
        files = self._files | {name: os.fsencode(f"{line}\n") for name, line in own.items()}
        reset(folder, _FOLDERS, {name: content for name, content in files.items() if content})
        shutil.copy2(index, folder / "index")


def _submodule_settings(folder: Path) -> Iterator[Path]:
    """A submodule's name may have slashes, and it may have submodules of its own."""
    for entry in folder.glob("*/"):
        is_one = (entry / "HEAD").is_file()
        yield from [entry / "config"] if is_one else ()
        yield from _submodule_settings(entry / "modules" if is_one else entry)


def _content(file: Path) -> bytes:
    return file.read_bytes() if file.is_file() else b""


def _setting(key: str, value: str) -> str:
    def quoted(text: str) -> str:
        return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", "\\n") + '"'

    section, *middle, name = key.split(".")
    header = f"{section} {quoted('.'.join(middle))}" if middle else section
    return f"[{header}]\n\t{name} = {quoted(value)}\n"
