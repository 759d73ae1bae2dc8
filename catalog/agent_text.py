"""Writing an agent's file: anew, or with one line changed."""

import codecs

import yaml

from sfg.catalog.agent import Agent
from sfg.catalog.agent_rules import SYNTAX, parse_agent
from sfg.catalog.document import Node, Scalar, parse
from sfg.catalog.findings import Report


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        # PyYAML quotes what YAML 1.1 would misread. `1e3` is a number only in 1.2.
        quote = None if Scalar.plain(text).value == text else "'"
        # Only double quotes keep these as they are, and not as line breaks.
        is_odd = not {"\x85", "\u2028", "\u2029"}.isdisjoint(text)
        style = '"' if is_odd else "|" if "\n" in text else quote
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)


_Dumper.add_representer(str, _Dumper.represent_text)


def as_yaml(agent: Agent) -> bytes:
    text = yaml.dump(agent.written(), None, _Dumper, sort_keys=False, allow_unicode=True, width=100)
    return text.encode()


def with_enabled(path: str, content: bytes, enabled: bool) -> bytes:
    """A valid file with `enabled` set. It is written anew only if no one line can do that."""
    agent, root = parse_agent(path, content)[0], parse(path, content, Report(), SYNTAX)
    assert agent is not None
    assert root is not None
    if agent.enabled == enabled:
        return content
    wanted = Agent.model_validate(agent.written() | {"enabled": enabled})
    mark = codecs.BOM_UTF8 * content.startswith(codecs.BOM_UTF8)
    lines = content.removeprefix(mark).splitlines(keepends=True)
    for number, line in _edits(root, lines, str(enabled).lower()):
        edited = mark + b"".join([*lines[:number], line, *lines[number + 1 :]])
        if (read := parse_agent(path, edited)[0]) and read.meaning == wanted.meaning:
            return edited
    return as_yaml(wanted)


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
