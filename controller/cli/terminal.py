"""Writing to whatever stdout is: a terminal, a file, or a pipe that has been closed."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

from sfg.catalog.text import printable

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}
_ESCAPE = re.compile(r"\x1b\[\d+m")


class WaitingError(Exception):
    """A run waits for a person: the only way to exit code 2."""


def has_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def paint(text: str, style: str | None) -> str:
    """Only this makes escape codes, and only around text that has been made printable."""
    if not (text and style and has_colour(sys.stdout)):
        return text
    return f"\x1b[{_CODES[style]}m{text}\x1b[0m"


def width() -> int | None:
    """None if stdout is no terminal: nothing is then cut to fit."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def visible_length(text: str) -> int:
    return len(_ESCAPE.sub("", text))


def say(*lines: str) -> None:
    """Write lines that are already safe for a terminal."""
    sys.stdout.write("".join(f"{line}\n" for line in lines))
    sys.stdout.flush()


def warn(text: str) -> None:
    print(f"sfg: {printable(text)}", file=sys.stderr, flush=True)


def say_json(value: object) -> None:
    import json

    import msgspec

    # ASCII only, so that no control character of any kind is left raw.
    say(json.dumps(msgspec.to_builtins(value), indent=2))


def say_content(content: bytes) -> None:
    """A file's content: byte for byte into a pipe or a file, and made safe for a terminal."""
    if sys.stdout.isatty():
        say(printable(content.decode(errors="replace")).removesuffix("\n"))
    else:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()


def silence(stream: TextIO) -> None:
    """For when the reader has gone: later writes, and the flush at exit, succeed unseen."""
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def header(*titles: str) -> list[str]:
    """A table's first row, whose last column has no title."""
    return [*(paint(title, "bold") for title in titles), ""]


def table(rows: Sequence[Sequence[str]], indent: str = "") -> list[str]:
    """Aligned columns. The last is plain text, and is cut to fit a terminal."""
    widths = [max(map(visible_length, column)) for column in zip(*rows, strict=True)][:-1]
    lines, room = [], width()
    for *cells, last in rows:
        padded = (
            c + " " * (w - visible_length(c) + 2) for c, w in zip(cells, widths, strict=True) if w
        )
        start = indent + "".join(padded)
        left = max(room - visible_length(start), 20) if room else len(last)
        lines.append((start + (last if len(last) <= left else last[: left - 1] + "…")).rstrip())
    return lines
