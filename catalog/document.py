"""YAML 1.2, read into nodes that remember where they stood and how they were typed.

PyYAML does the parsing. Its events are assembled here because its own constructor follows YAML
1.1 (`on` is true, `12:30` is 750), lets a repeated key win silently, and expands without limit.
"""

import math
import re
from collections.abc import Collection, Iterator
from typing import Any

import yaml

from sfg.catalog import limits
from sfg.catalog.findings import At, Report
from sfg.catalog.tree import FileTree, UnreadableError, check_size

_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,100}")
_PREFIXED = re.compile(r"0x[0-9a-fA-F]{1,100}|0o[0-7]{1,100}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_TOO_DEEP = f"This is nested deeper than the limit of {limits.NESTING}."
_TAG = "tag:yaml.org,2002:"
_CORE_TAGS = {_TAG + name for name in ("str", "int", "float", "bool", "null", "seq", "map")}
# Long text counts as several values, or aliases could multiply it unseen.
_CHARACTERS_PER_VALUE = 64


class Node:
    """A scalar, a list (`items`) or a mapping (`fields`), and its position."""

    __slots__ = ("column", "fields", "height", "items", "keys", "line", "path", "text", "weight")

    def __init__(self, path: str, line: int = 1, column: int = 1) -> None:
        self.path, self.line, self.column = path, line, column
        self.text: Scalar | None = None
        self.items: list[Node] | None = None
        self.fields: dict[str, Node] | None = None
        self.keys: dict[str, At] = {}
        self.weight = self.height = 1

    @classmethod
    def of(cls, value: object, path: str) -> "Node":
        """A node for a value that came from somewhere other than a file. It may hold nodes."""
        if isinstance(value, Node):
            return value
        node = cls(path)
        if isinstance(value, dict):
            node.fields = {key: cls.of(item, path) for key, item in value.items()}
        elif isinstance(value, list | tuple):
            node.items = [cls.of(item, path) for item in value]
        else:
            node.text = value if isinstance(value, Scalar) else Scalar(str(value), value)
        return node

    def child(self, step: str | int) -> "Node | None":
        if self.fields is not None and isinstance(step, str):
            return self.fields.get(step)
        if self.items is not None and isinstance(step, int) and step < len(self.items):
            return self.items[step]
        return None

    def at(self, *steps: str | int) -> "Node":
        """The node at that path, or the nearest one on the way to it."""
        node = self
        for step in steps:
            if (deeper := node.child(step)) is None:
                break
            node = deeper
        return node

    def items_of(self, key: str) -> "list[Node]":
        """The list under that key. Empty if there is none."""
        return (child.items or []) if (child := self.child(key)) else []

    def fields_of(self, key: str) -> "dict[str, Node]":
        """The mapping under that key. Empty if there is none."""
        return (child.fields or {}) if (child := self.child(key)) else {}

    def key(self, name: str) -> At:
        """Where a key of this mapping stands."""
        return self.keys.get(name) or At(self.path, self.line, self.column)

    def with_fields(self, fields: "dict[str, Node]") -> "Node":
        node = Node(self.path, self.line, self.column)
        node.fields, node.keys = fields, self.keys
        return node

    def with_items(self, items: "list[Node]") -> "Node":
        node = Node(self.path, self.line, self.column)
        node.items = items
        return node

    def as_text(self) -> "Node":
        """The scalar as it was typed, even if that looks like a number."""
        node = Node(self.path, self.line, self.column)
        node.text = Scalar(str(self.spelling), self.spelling)
        return node

    @property
    def spelling(self) -> str | None:
        """A scalar as it was typed, whatever it means. None for null, lists and mappings."""
        return self.text.typed if self.text and self.text.value is not None else None

    def data(self, as_typed: "Collection[Node]" = ()) -> Any:
        """Plain values. The scalars in `as_typed` stay text, even if they look like numbers."""
        if self.fields is not None:
            return {key: node.data(as_typed) for key, node in self.fields.items()}
        if self.items is not None:
            return [node.data(as_typed) for node in self.items]
        if self in as_typed:
            return self.spelling
        return self.text.value if self.text else None

    def words(self) -> Any:
        """Plain values in which every scalar is text, as it was typed."""
        if self.fields is not None:
            return {key: node.words() for key, node in self.fields.items()}
        return self.spelling if self.items is None else [node.words() for node in self.items]


class Scalar:
    __slots__ = ("typed", "value")

    def __init__(self, typed: str, value: object) -> None:
        self.typed, self.value = typed, value

    @classmethod
    def plain(cls, typed: str) -> "Scalar":
        """What unquoted text means in YAML 1.2. What JSON cannot hold stays text."""
        if typed in _WORDS:
            return cls(typed, _WORDS[typed])
        if _INTEGER.fullmatch(typed):
            return cls(typed, int(typed))
        if _PREFIXED.fullmatch(typed):
            return cls(typed, int(typed, 0))
        if _FLOAT.fullmatch(typed) and math.isfinite(float(typed)):
            return cls(typed, float(typed))
        return cls(typed, typed)


def load(tree: FileTree, path: str, report: Report, code: str) -> Node | None:
    """The file's document, or None after reporting why there is none."""
    try:
        content = tree.read(path)
        check_size(len(content or b""))  # A `.json` that is read as this is no dataset.
    except UnreadableError as error:
        report.error(At(path), code, str(error))
        return None
    if content is None:
        report.error(At(path), code, "There is no such file.")
        return None
    return parse(path, content, report, code)


def parse(path: str, content: bytes, report: Report, code: str) -> Node | None:
    try:
        return _Assembler(path, content, report, code).document()
    except _RefusedError as error:
        report.error(error.at, code, str(error))
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        at = At(path, mark.line + 1, mark.column + 1) if mark else At(path)
        report.error(at, code, _explain(error, content, at.line))
    except yaml.reader.ReaderError as error:
        report.error(
            At(path, content.count(b"\n", 0, error.position) + 1),
            code,
            f"This is not UTF-8 text ({error.reason}). Save the file as UTF-8.",
        )
    return None


def _explain(error: yaml.MarkedYAMLError, content: bytes, line: int) -> str:
    source = b"".join(content.splitlines()[line - 1 : line])
    problem = error.problem or "it cannot be parsed"
    if re.match(rb" *\t", source):
        return "This line is indented with a tab. YAML needs spaces."
    if b"\xc2\xa0" in b"".join(content.splitlines()[max(line - 2, 0) : line]):
        return "There is a no-break space on this line or the one above. YAML needs ordinary ones."
    if source.startswith(b"```"):
        return "This line is a Markdown fence. Keep only the YAML that is inside it."
    if re.search(rb"^(<{7}|>{7}) ", content, re.MULTILINE):
        return "The file holds merge conflict markers. Settle the conflict."
    if "nesting depth" in problem:
        return _TOO_DEEP
    if problem.startswith("mapping values are not allowed"):
        return "YAML does not allow `: ` here. Quote the value, or check the indentation."
    if error.context and error.context_mark:
        problem += f", {error.context} that starts on line {error.context_mark.line + 1}"
    return f"This is not valid YAML: {problem}."


class _RefusedError(Exception):
    def __init__(self, node: Node, message: str) -> None:
        super().__init__(message)
        self.at = At(node.path, node.line, node.column)


class _Assembler:
    def __init__(self, path: str, content: bytes, report: Report, code: str) -> None:
        self._path, self._report, self._code = path, report, code
        self._events: Iterator[Any] = yaml.parse(content, Loader=yaml.CSafeLoader)
        self._anchors: dict[str, Node] = {}

    def document(self) -> Node:
        found = None
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                node = self._node(event, depth=1)
                if node.text and node.text.value is None:
                    continue
                if found is not None:
                    raise _RefusedError(node, "A second document starts here. Keep one to a file.")
                found = node
        return found or Node.of({}, self._path)

    def _node(self, event: Any, depth: int) -> Node:
        node = Node(self._path, event.start_mark.line + 1, event.start_mark.column + 1)
        if isinstance(event, yaml.AliasEvent):
            return self._alias(node, str(event.anchor), depth)
        _check_depth(node, depth)
        if event.tag is not None and event.tag not in _CORE_TAGS:
            raise _RefusedError(node, "A value that starts with `!` is a YAML tag. Quote it.")
        if isinstance(event, yaml.ScalarEvent):
            is_text = event.style or event.tag == _TAG + "str"
            node.text = Scalar(event.value, event.value) if is_text else Scalar.plain(event.value)
            node.weight += len(event.value) // _CHARACTERS_PER_VALUE
        elif isinstance(event, yaml.SequenceStartEvent):
            node.items = list(self._children(node, depth))
        else:
            self._fill_mapping(node, depth)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _alias(self, at: Node, anchor: str, depth: int) -> Node:
        if anchor not in self._anchors:
            raise _RefusedError(
                at, f"No anchor `&{anchor}` ends before this alias. Quote text that starts with *."
            )
        _check_depth(at, depth + self._anchors[anchor].height - 1)
        return self._anchors[anchor]

    def _children(self, parent: Node, depth: int) -> Iterator[Node]:
        for event in self._events:
            if isinstance(event, yaml.CollectionEndEvent):
                return
            child = self._node(event, depth + 1)
            parent.weight += child.weight
            parent.height = max(parent.height, child.height + 1)
            if parent.weight > limits.EXPANDED_VALUES:
                raise _RefusedError(
                    parent,
                    f"With its aliases expanded this holds more than the limit of "
                    f"{limits.EXPANDED_VALUES:,} values. Repeat less.",
                )
            yield child

    def _fill_mapping(self, node: Node, depth: int) -> None:
        node.fields = {}
        merged: list[Node] = []
        children = self._children(node, depth)
        for key, value in zip(children, children, strict=True):
            if key.text is None:
                raise _RefusedError(key, "A key must be text. Quote a value that starts with {.")
            name = key.text.typed
            if name == "<<":
                merged += [value] if value.items is None else value.items
            elif name in node.fields:
                first = node.keys[name].line
                self._report.error(
                    key, self._code, f"Duplicate key `{name}`: it is on line {first} too. Keep one."
                )
            else:
                node.fields[name] = value
                node.keys[name] = At(key.path, key.line, key.column)
        for source in merged:
            if source.fields is None:
                raise _RefusedError(source, "`<<` takes a mapping, or a list of mappings.")
            for name, value in source.fields.items():
                node.fields.setdefault(name, value)
                node.keys.setdefault(name, source.keys[name])


def _check_depth(node: Node, depth: int) -> None:
    if depth > limits.NESTING:
        raise _RefusedError(node, _TOO_DEEP)
