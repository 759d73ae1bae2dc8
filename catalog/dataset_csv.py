"""Cases from a spreadsheet: a row each, with columns such as `input.script`."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from itertools import islice, zip_longest
from typing import Any

from sfg.catalog import limits
from sfg.catalog.dataset_json import DatasetError, json_value
from sfg.catalog.document import Scalar
from sfg.catalog.text import one_line

_KEYS = ("id", "title", "input", "expected", "tags", "metadata")
_ROWS_ABOVE_HEADER = 20
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]{0,14}[1-9])?")
_MEANT_AS_JSON = re.compile(r"""\[\s*[{\["'\u201c]|\{\s*["'\u201c]""")
Steps = tuple[str | int, ...]
Warn = Callable[[int, str], None]


def rows_of(text: str, warn: Warn) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each case with its line. The header shows the delimiter, and rows above it are titles."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    delimiter, above, header = _header(text)
    columns = _columns(header, above, warn)
    for line, cells in _rows(text, delimiter):
        if line <= above or not any(map(str.strip, cells)):
            continue
        case: dict[Any, Any] = {}
        for steps, cell in zip_longest(columns, cells):
            if not (cell := (cell or "").strip()):
                continue
            if not steps:
                raise DatasetError(
                    line,
                    f"`{one_line(cell, 40)}` is in a column with no name. Name it, or put quotes "
                    f"around a cell that holds {delimiter!r}.",
                )
            _put(case, steps, _value(cell, steps, line), line)
        yield line, _with_lists(case)


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        message = 'A quoted cell in this row does not end as it should. Within one, write " as "".'
        raise DatasetError(line, message) from None


def _header(text: str) -> tuple[str, int, list[str]]:
    for line, typed in enumerate(islice(io.StringIO(text), _ROWS_ABOVE_HEADER), start=1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([typed], delimiter=delimiter, skipinitialspace=True), [])
            if {"id", "input"} <= {steps[0] for steps in map(_steps, cells) if steps}:
                return delimiter, line, cells
    message = (
        "There is no header with the columns `id` and `input`, or `input.script` and the like."
    )
    raise DatasetError(1, message)


def _steps(name: str) -> Steps:
    parts = [part.strip() for part in re.split(r"[.\[\]]", name) if part.strip()]
    # A header typed in capitals means the same. One in mixed case may be a payload's own key.
    parts = [p.lower() if n == 0 or name.isupper() else p for n, p in enumerate(parts)]
    if parts[1:2] == ["tool_mocks"] and len(parts) > 3:  # A grant has dots of its own.
        end = next((n for n in range(3, len(parts)) if parts[n] in ("result", "error")), len(parts))
        parts[2:end] = [".".join(parts[2:end])]
    return tuple(int(part) if re.fullmatch("[0-9]{1,4}", part) else part for part in parts)


def _columns(header: list[str], line: int, warn: Warn) -> list[Steps]:
    columns: list[Steps] = []
    seen: set[Steps] = set()
    for typed in header:
        name, steps = one_line(typed, 60), _steps(typed)
        if steps and steps[0] not in _KEYS:
            if meant := _meant_by(str(steps[0])):
                choice = f"Did you mean `{meant}`? If not, name it `metadata.{name}`."
                raise DatasetError(line, f"Unknown column `{name}`. {choice}")
            warn(line, f"The column `{name}` is read as `metadata.{name}`. Name it so, if meant.")
            steps = ("metadata", typed.strip())
        if steps and steps in seen:
            raise DatasetError(line, f"The column `{name}` is there twice. Rename one.")
        if len(steps) > limits.NESTING:
            raise DatasetError(line, f"`{name}` is nested deeper than {limits.NESTING} levels.")
        seen.add(steps)
        columns.append(steps)
    return columns


def _meant_by(column: str) -> str | None:
    if re.match("(input|expected)[_ ]", column):
        return re.sub("[_ ]", ".", column, count=1)
    return next(iter(get_close_matches(column, _KEYS, 1, 0.8)), None)


def _value(cell: str, steps: Steps, line: int) -> Any:
    if cell[0] in "[{" and steps not in (("id",), ("title",)):
        try:
            value, end = json_value(cell)
            if end == len(cell):
                return value
            raise DatasetError(line, "There is more after its JSON.")
        except DatasetError as error:
            if _MEANT_AS_JSON.match(cell):
                raise DatasetError(line, f"In `{'.'.join(map(str, steps))}`: {error}") from None
    if steps == ("tags",):
        return [tag.strip() for tag in re.split(r"[,;|\n]", cell) if tag.strip()]
    # Only what reads back the same is a number: 007 and 1.10 stay text.
    if _NUMBER.fullmatch(cell) or cell.lower() in ("true", "false"):
        return Scalar(cell, Scalar.plain(cell.lower()).value)
    return cell


def _put(case: dict[Any, Any], steps: Steps, value: Any, line: int) -> None:
    holder: Any = case
    for step in steps[:-1]:
        holder = holder.setdefault(step, {}) if isinstance(holder, dict) else None
    if not isinstance(holder, dict) or steps[-1] in holder:
        name = ".".join(map(str, steps))
        raise DatasetError(line, f"`{name}` is also given by another column. Empty one of them.")
    holder[steps[-1]] = value


def _with_lists(value: Any) -> Any:
    """Numbered columns, such as `input.script.1`, make a list of the cells that are filled."""
    if not isinstance(value, dict):
        return value
    if value and all(isinstance(key, int) for key in value):
        return [_with_lists(value[number]) for number in sorted(value)]
    return {str(key): _with_lists(item) for key, item in value.items()}


def with_numbers(value: Any, schema: Any) -> Any:
    """A cell such as `19.90` is text, unless the schema says that a number belongs there."""
    if not isinstance(schema, dict):
        return value
    if isinstance(value, dict):
        known = schema.get("properties", {})
        return {key: with_numbers(item, known.get(key)) for key, item in value.items()}
    if isinstance(value, list):
        return [with_numbers(item, schema.get("items")) for item in value]
    if isinstance(value, str) and schema.get("type") in ("number", "integer"):
        return number if isinstance(number := Scalar.plain(value).value, int | float) else value
    return value
