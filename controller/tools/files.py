"""Reading, writing and listing files."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TextIO

from pydantic import Field

from sfg.catalog import limits
from sfg.controller.tools import globs
from sfg.controller.tools.tool import RESULT_BYTES, Arguments, ToolContext, ToolError, tool
from sfg.gitstore.files import files_in
from sfg.gitstore.git import Git

_MOST_LINES = 2_000
_MOST_NAMES = 1_000


class Read(Arguments):
    path: str
    offset: int = Field(1, ge=1, description="The first line to read.")
    limit: int = Field(_MOST_LINES, ge=1, description="How many lines to read.")


@tool("read", Read)
def read(context: ToolContext, args: Read) -> str:
    """Read a text file of the checkout, or an artifact by the path that an envelope gives."""
    shown: list[str] = []
    size = 0
    with _regular(context.readable(args.path)).open(encoding="utf-8", errors="replace") as file:
        for line in islice(_lines(file), args.offset - 1, None):
            if "\0" in line:
                raise ToolError(f"{args.path} is not a text file.")
            if len(shown) == args.limit or (shown and size + len(line) > RESULT_BYTES):
                shown.append(f"\n[There is more. Go on at offset {args.offset + len(shown)}.]")
                break
            shown.append(line)
            size += len(line)
    return "".join(shown) or "[Nothing there.]"


def _lines(file: TextIO) -> Iterator[str]:
    """Each line, cut short if it is very long, without ever holding all of one."""
    while line := file.readline(RESULT_BYTES):
        piece, cut = line, False
        while not piece.endswith("\n") and (piece := file.readline(RESULT_BYTES)):
            cut = True
        yield f"{line} [The line goes on.]\n" if cut else line


class Write(Arguments):
    path: str
    content: str


@tool("write", Write)
def write(context: ToolContext, args: Write) -> str:
    """Create a file in the checkout, or replace all of it. Folders are made as needed."""
    save(context.writable(args.path), args.content)
    return f"Wrote {args.path}."


def save(file: Path, content: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    if file.exists():
        _regular(file)
    file.write_bytes(content.encode(errors="surrogateescape"))


class Edit(Arguments):
    path: str
    old_text: str = Field(min_length=1, description="Exactly as it stands in the file.")
    new_text: str
    replace_all: bool = False


@tool("edit", Edit)
def edit(context: ToolContext, args: Edit) -> str:
    """Replace a piece of text in a file. It must occur once, unless `replace_all` is set."""
    file = _regular(context.writable(args.path))
    if file.stat().st_size > limits.ARTIFACT_BYTES:
        raise ToolError(f"{args.path} is too large to edit here. Use bash.")
    content = file.read_bytes().decode(errors="surrogateescape")
    old, new = args.old_text, args.new_text
    if "\r\n" in content and "\r" not in old + new and (old not in content or "\n" not in old):
        # `read` shows every line end as \n, and the file keeps its own.
        old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
    found = content.count(old)
    if found == 0:
        raise ToolError(f"That text is not in {args.path}. Read the file, and copy it exactly.")
    if found > 1 and not args.replace_all:
        raise ToolError(f"That text occurs {found} times. Give more of what is around it.")
    save(file, content.replace(old, new))
    return f"Edited {args.path}."


class Ls(Arguments):
    path: str = "."


@tool("ls", Ls)
def ls(context: ToolContext, args: Ls) -> str:
    """List a folder. The names of folders end in `/`."""
    items = (item for item in context.readable(args.path).iterdir() if item.name != ".git")
    return _names(sorted(item.name + "/" * item.is_dir() for item in items))


class Find(Arguments):
    pattern: str = Field(description="A glob, such as `*.py` or `src/**/test_*.py`.")
    path: str = "."


@tool("find", Find)
def find(context: ToolContext, args: Find) -> str:
    """Find files by name, at any depth. Ignored files are left out."""
    folder = context.readable(args.path)
    if not folder.is_dir():
        raise ToolError(f"{args.path} is not a folder.")
    if folder.is_relative_to(context.worktree):
        paths = Git(folder).fields("ls-files", "-zco", "--exclude-standard")
    else:
        paths = list(files_in(folder))
    found = globs.matching(paths, args.pattern)
    return _names(sorted(str(Path(args.path, p)) for p in found if (folder / p).exists()))


def _names(names: list[str]) -> str:
    rest = [f"[And {len(names) - _MOST_NAMES} more.]"] if len(names) > _MOST_NAMES else []
    return "\n".join([*names[:_MOST_NAMES], *rest]) or "[Nothing there.]"


def _regular(file: Path) -> Path:
    """Opening a pipe or a device could block for good."""
    if not file.is_file():
        raise ToolError(f"{file} is not a file." if file.exists() else f"There is no file {file}.")
    return file
