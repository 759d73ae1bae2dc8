"""Setting `enabled` in an agent's or a trigger's file, so that its comments and layout stay."""

import codecs

from sfg.catalog.document import Node, parse
from sfg.catalog.findings import Report


def switched(path: str, content: bytes, enabled: bool) -> bytes | None:
    """The file with one line changed or added. None if no one line does that and nothing else."""
    root = parse(path, content, Report(), "")
    if root is None or root.fields is None:
        return None
    wanted = root.data() | {"enabled": enabled}
    mark = codecs.BOM_UTF8 * content.startswith(codecs.BOM_UTF8)
    lines = content.removeprefix(mark).splitlines(keepends=True)
    for number, line in _edits(root, lines, str(enabled).lower()):
        edited = mark + b"".join([*lines[:number], line, *lines[number + 1 :]])
        read = parse(path, edited, report := Report(), "")
        if read and not report.errors and read.data() == wanted:
            return edited
    return None


def _edits(root: Node, lines: list[bytes], word: str) -> list[tuple[int, bytes]]:
    """Lines that may do it, by their numbers from 0. Which one does depends on the file's style."""
    value = root.child("enabled")
    at = value or root.key("id")
    line = b"".join(lines[at.line - 1 : at.line]).decode(errors="surrogateescape")
    before, rest = line[: at.column - 1], line[at.column - 1 :]
    if value and value.text:
        typed = value.text.typed
        texts = [before + ("" if typed else " ") + word + rest.removeprefix(typed)]
    else:
        ending = line[len(line.rstrip("\r\n")) :] or "\n"
        own = line.rstrip("\r\n") + ending
        texts = [
            f"{own}{before}enabled: {word}{ending}",
            f'{before}"enabled": {word},{ending if before.isspace() else " "}'
            + before * before.isspace()
            + rest,
        ]
    return [(at.line - 1, text.encode(errors="surrogateescape")) for text in texts]
