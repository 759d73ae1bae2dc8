"""An eval's cases, from JSON Lines, JSON or CSV."""

import json
import re
from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple, Self

from pydantic import AfterValidator, Field, model_validator

from sfg.catalog import grants, names
from sfg.catalog.dataset_csv import rows_of
from sfg.catalog.dataset_json import DatasetError, json_value
from sfg.catalog.document import Node
from sfg.catalog.eval_file import Mode
from sfg.catalog.findings import At, Report
from sfg.catalog.model import Model, Text, Texts, bind
from sfg.catalog.text import one_line

MOST_CASES = 5_000
MOST_MESSAGES = 40
INVALID = "eval.invalid_dataset"
_MOST_FAULTS = 20
_GAP = re.compile(r"[ \t\r\n]*")


class Case(Model):
    id: Annotated[Text, AfterValidator(str.strip)]
    """What reports and `--case` call it. No two cases share one."""
    title: str | None = None
    """A name for people."""
    input: Any
    """For a stage, its input. For an agent, a message, a list of them, or the keys below."""
    expected: Any = None
    """What graders compare the output with, in any shape."""
    tags: Texts = ()
    """What `--tag` chooses cases by."""
    metadata: Any = None
    """Anything else that is to stay with the case."""


class ToolMock(Model):
    result: Any = None
    """What the call returns."""
    error: Text | None = None
    """The message that the call fails with."""

    @model_validator(mode="after")
    def _one_of_them(self) -> Self:
        if len(self.model_fields_set) != 1:
            raise ValueError("A mock has `result` or `error`, and not both.")
        return self


class Scenario(Model):
    """A case's `input`, for an agent."""

    mode: Mode | None = None
    """Needed only where the other keys leave it open. Default: the eval's."""
    script: Texts = ()
    """The user's messages, 1 to 40."""
    opening: Text | None = None
    """A simulated user's first message."""
    persona: Text | None = None
    """Who a simulated user is."""
    goal: Text | None = None
    """What the user wants. `goal_reached` judges by it."""
    facts: Any = None
    """What a simulated user knows, in any shape."""
    tool_mocks: Annotated[
        dict[str, ToolMock],
        AfterValidator(lambda mocks: {grants.meant_by(g): mock for g, mock in mocks.items()}),
    ] = Field(default_factory=dict)
    """By grant, what a call returns in place of running."""

    def is_simulated(self, usual: Mode) -> bool:
        """A case that has what only one mode needs is in that mode."""
        if self.mode is None and bool(self.script) != bool(self.opening or self.persona):
            return not self.script
        return (self.mode or usual) == "simulated"


class Row(NamedTuple):
    case: Case
    node: Node


def tools_expected(expected: Any, key: str) -> list[str]:
    """The names under a key such as `forbidden_tools`, in whatever case its column was typed."""
    pairs = expected.items() if isinstance(expected, dict) else ()
    given = (value for name, value in pairs if name.lower() == key)
    items = (item for value in given for item in (value if isinstance(value, list) else [value]))
    return re.findall(r"[^\s,;]+", " ".join(str(item) for item in items if item is not None))


def read_cases(path: str, content: bytes, report: Report) -> list[Row]:
    """The cases that are sound. Whatever is wrong with the others is reported."""
    rows: dict[str, Row] = {}
    faults = 0
    try:
        for number, (line, value) in enumerate(_values(path, _decoded(content), report), start=1):
            if number > MOST_CASES:
                raise DatasetError(line, f"A dataset has up to {MOST_CASES:,} cases. Split it.")
            if faults == _MOST_FAULTS:
                raise DatasetError(line, "Nothing from here on was read. Mend the lines above.")
            node = _placed(Node.of(value, path), line)
            if (case := bind(Case, node, report, INVALID)) is None:
                faults += 1
            elif (first := rows.setdefault(case.id, Row(case, node)).node) is not node:
                message = f"The id `{one_line(case.id, 80)}` is on line {first.line} too."
                report.error(node, "eval.duplicate_case", f"{message} Rename one.")
        if not (rows or faults):
            raise DatasetError(1, "The dataset has no cases.")
    except DatasetError as error:
        report.error(At(path, error.line), INVALID, str(error))
    return list(rows.values())


def _placed(node: Node, line: int) -> Node:
    node.line = line
    for inner in node.items or (node.fields or {}).values():
        _placed(inner, line)
    return node


def _decoded(content: bytes) -> str:
    advice = "Save it as UTF-8: in a spreadsheet, as `CSV UTF-8`."
    if content.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise DatasetError(1, f"This is a spreadsheet's own format, and not text. {advice}")
    if b"\0" in content:
        line = content.count(b"\n", 0, content.index(b"\0")) + 1
        raise DatasetError(line, f"This has a NUL byte, as UTF-16 text does. {advice}")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DatasetError(line, f"This is not UTF-8 text ({error.reason}). {advice}") from None
    return re.sub(r"\r\n?", "\n", text)


def _values(path: str, text: str, report: Report) -> Iterator[tuple[int, Any]]:
    def warn(line: int, message: str) -> None:
        report.warn(At(path, line), "eval.unknown_column", message)

    return rows_of(text, warn) if names.is_spreadsheet(path) else _json_cases(text)


def _json_cases(text: str) -> Iterator[tuple[int, Any]]:
    """One case after another, or a list of them, or that list under `cases`."""
    start = _past_gap(text, 0)
    if wrapper := re.compile(r'\{\s*"cases"\s*:\s*(?=\[)').match(text, start):
        start = wrapper.end()
    is_list = text.startswith("[", start)
    if is_list:
        _, end = json_value(text, 0 if wrapper else start)
        if (rest := _past_gap(text, end)) < len(text):
            line = text.count("\n", 0, rest) + 1
            raise DatasetError(line, "There is more after the list of cases. Move it inside.")
        start = _past_gap(text, start + 1)
    line, counted = 1, 0
    while start < len(text) and not (is_list and text[start] == "]"):
        line, counted = line + text.count("\n", counted, start), start
        value, end = json_value(text, start)
        if not isinstance(value, dict):
            shown = one_line(json.dumps(value), 40)
            raise DatasetError(line, f"A case is an object with `id` and `input`, not {shown}.")
        if "cases" in value and "input" not in value:
            raise DatasetError(line, "Make `cases` the first key, or give just its list.")
        yield line, value
        start = _past_gap(text, end)
        start = _past_gap(text, start + text.startswith(",", start))


def _past_gap(text: str, start: int) -> int:
    gap = _GAP.match(text, start)
    return gap.end() if gap else start
