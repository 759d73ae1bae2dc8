"""Who may decide: the manifest's `approvers`, and what a stage's `approval` asks of them."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, BeforeValidator, model_validator

from sfg.catalog.model import Count, Flag, Model, RepoPath, Texts
from sfg.catalog.tree import FileTree, UnreadableError

_ENTRY = re.compile(r'\s*(?!#)("[^"]+"|\S+)\s+(.*\s)?((?:ssh|ecdsa|sk)-\S+)\s+AAAA\S+(\s.*)?')


def _plain(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name.strip().lower().lstrip("@") for name in names))


People = Annotated[Texts, AfterValidator(_plain)]


class Approvers(Model):
    """They are read from the watched branch's tip."""

    signers: RepoPath | None = None
    """An OpenSSH allowed-signers file."""
    logins: People = ()
    """GitHub logins whose comments count."""

    @model_validator(mode="after")
    def _names_someone(self) -> "Approvers":
        if self.signers is None and not self.logins:
            raise ValueError("needs `signers`, `logins` or both")
        return self


def _approvers(value: object) -> object:
    if isinstance(value, list):
        raise ValueError("is a file's path, or a mapping such as {signers: PATH, logins: [ada]}")
    return {"signers": value} if isinstance(value, str) else value


ApproversOrPath = Annotated[
    Approvers, BeforeValidator(_approvers, json_schema_input_type=str | Approvers)
]


class Approval(Model):
    by: People = ()
    """Names in the signers file, or logins. Default: all."""
    count: Count = 1
    """How many people must agree."""
    not_requester: Flag = False
    """Whoever asked for the run does not count."""

    @model_validator(mode="after")
    def _can_be_met(self) -> "Approval":
        if self.by and self.count > len(self.by):
            raise ValueError(f"asks for {self.count} people, and `by` names {len(self.by)}")
        return self


class Signer(NamedTuple):
    """A line of an allowed-signers file. Only `ssh-keygen` says what it permits."""

    line: str
    names: tuple[str, ...]
    is_authority: bool
    """It vouches for certificates, so its names may be those of many people."""

    def covers(self, name: str) -> bool:
        return any(fnmatchcase(name.lower(), pattern) for pattern in self.names)


def read_signers(tree: FileTree, path: str) -> str:
    if (content := tree.read(path)) is None:
        raise UnreadableError("There is no such file. Add it, with a line for each key.")
    if b"\0" in content:
        raise UnreadableError("It has a NUL byte, as UTF-16 text does. Save it as UTF-8.")
    return re.sub(r"\r\n?", "\n", content.decode("utf-8-sig", errors="replace"))


def signers_in(text: str) -> list[Signer]:
    return [
        Signer(
            entry[0],
            tuple(entry[1].strip('"').lower().split(",")),
            "cert-authority" in (entry[2] or "").lower(),
        )
        for entry in map(_ENTRY.fullmatch, text.split("\n"))
        if entry
    ]


def unfit_lines(text: str) -> Iterator[int]:
    for number, line in enumerate(text.split("\n"), start=1):
        if line.strip()[:1] not in ("", "#") and not _ENTRY.fullmatch(line):
            yield number
