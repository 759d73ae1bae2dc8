"""What is wrong with a file, and where."""

from typing import Literal, NamedTuple, Protocol

NOT_BUILT = "catalog.not_built"
"""For what Stageflow has in its formats, and sfg does not act on."""


class Position(Protocol):
    @property
    def path(self) -> str: ...
    @property
    def line(self) -> int: ...
    @property
    def column(self) -> int: ...


class At(NamedTuple):
    path: str
    line: int = 1
    column: int = 1


class Finding(NamedTuple):
    path: str
    line: int
    column: int
    code: str
    message: str
    severity: Literal["error", "warning"]
    key: str | None = None
    """The way to it within the file, as in `approvals.ask_first.0`. Agent files have it."""

    def as_json(self) -> dict[str, object]:
        known = {name: value for name, value in self._asdict().items() if value is not None}
        return known | {"file": self.path}

    def __str__(self) -> str:
        label = "warning: " if self.severity == "warning" else ""
        return f"{self.path}:{self.line}:{self.column}: {label}{self.message} [{self.code}]"


class Report:
    """Collects findings, so that a check can go on after the first."""

    def __init__(self) -> None:
        self._found: list[Finding] = []

    def error(self, at: Position, code: str, message: str) -> None:
        self._found.append(Finding(at.path, at.line, at.column, code, message, "error"))

    def warn(self, at: Position, code: str, message: str) -> None:
        self._found.append(Finding(at.path, at.line, at.column, code, message, "warning"))

    def add(self, finding: Finding) -> None:
        self._found.append(finding)

    def absorb(self, other: "Report") -> None:
        self._found += other._found

    @property
    def findings(self) -> list[Finding]:
        return sorted(set(self._found), key=lambda finding: (*finding[:-1], finding.key or ""))

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]
