"""The Markdown that joins a stage's prompt: a role's brief, templates, notes, a skill."""

import codecs
import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from sfg.catalog.text import listing, suggestion
from sfg.catalog.tree import FileTree, UnreadableError

ROLES, TEMPLATES = "roles", "templates"
PROJECT_NOTES = ("AGENTS.md", "CLAUDE.md")
SKILL_FOLDERS = (".pi/skills", ".agents/skills", ".claude/skills")
_FRONT_MATTER = re.compile(r"\A---[ \t]*\n(?:[\w-]+:.*\n)(?:.*\n)*?---[ \t]*(?:\n|\Z)")


def prose(path: str, content: bytes) -> str:
    """A Markdown file's text, without its front matter."""
    try:
        text = codecs.decode(content, "utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise UnreadableError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    return _FRONT_MATTER.sub("", re.sub(r"\r\n?", "\n", text)).strip()


def _read(tree: FileTree, path: str) -> str | None:
    try:
        content = tree.read(path)
    except UnreadableError as error:
        raise UnreadableError(f"{path} cannot be used. {error}") from None
    return None if content is None else prose(path, content)


def _find(tree: FileTree, kind: str, name: str, pack: str | None, need: str) -> tuple[str, str]:
    """The folder that has it, and its text. A pack's own comes before the project's."""
    folders = [f"{pack}/{kind}", kind] if pack else [kind]
    for folder in folders:
        if (text := _read(tree, f"{folder}/{name}.md")) is not None:
            break
    if text:
        return folder, text
    path = f"{folders[0]}/{name}.md"
    others = [p for p in tree.paths() if p.startswith(f"{folders[0]}/") and p != path]
    hint = f" The pack has: {listing(PurePosixPath(p).stem for p in others)}." if pack else ""
    raise UnreadableError(f"{need} in {path}.{hint or suggestion(path, others)}")


def role_brief(tree: FileTree, role: str, host: str, pack: str | None = None) -> str:
    """The role's one brief, then what is added for that host."""
    folder, brief = _find(tree, ROLES, role, pack, f"The role `{role}` needs its brief")
    return "\n\n".join(filter(None, (brief, _read(tree, f"{folder}/{role}.{host}.md"))))


def template(tree: FileTree, name: str, pack: str | None) -> str:
    return _find(tree, TEMPLATES, name, pack, f"The template `{name}` must be")[1]


def notes(tree: FileTree, paths: Iterable[str]) -> list[tuple[str, str]]:
    """Those of the files that are there, each with its text."""
    return [(path, text) for path in paths if (text := _read(tree, path))]


def project_notes(tree: FileTree) -> tuple[str, str] | None:
    """The first of the repository's notes for agents: its name, and its text."""
    return next(((name, text) for name in PROJECT_NOTES if (text := _read(tree, name))), None)
