"""Faults that need no judgment: denied licences, and what an ADR prohibits. Pure."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from email.parser import HeaderParser
from typing import Any

import msgspec

from sfg.catalog.text import one_line
from sfg.controller.devteam.diff import FileChange
from sfg.gitstore.records import Blocker

_RULE = re.compile(r"(?m)^[ \t>*-]*(?:<!--\s*)?@prohibit:?[ \t]+`?(.+?)`?\s*(?:-->)?\s*$")
_RULE_SECONDS = 2
_LOCKS = ("package-lock.json", "composer.lock")
_PYTHON = re.compile(r"(?:^|/)(?:requirements[^/]*|pyproject\.toml|uv\.lock|poetry\.lock|Pipfile)$")
_NO_LICENCE = ("License :: OSI Approved", "License :: DFSG approved")
"""Classifiers that only head a group, and so offer no choice."""


class _Package(msgspec.Struct):
    name: str = ""
    license: Any = ""


class _Lock(msgspec.Struct):
    packages: list[_Package] | dict[str, _Package]
    """Composer's is a list. npm's is by path, from its second version on."""


def prohibited(adrs: Mapping[str, str], changes: Sequence[FileChange]) -> Iterator[Blocker]:
    import regex

    for adr, rule in ((path, rule) for path, text in adrs.items() for rule in _RULE.findall(text)):
        try:
            for change in (change for change in changes if change.path not in adrs):
                hits = (x for x in change.added if regex.search(rule, x, timeout=_RULE_SECONDS))
                if line := next(hits, None):
                    text = f"{adr} prohibits `{rule}`, and this was added: {one_line(line)}"
                    yield Blocker(text=text, file=change.path, kind="adr-prohibits")
        except (regex.error, TimeoutError) as error:
            text = f"`{rule}` in {adr} does not work as a regular expression: {error}."
            yield Blocker(text=text, needs_person=True)


def new_licenses(change: FileChange, installed: Iterable[str]) -> dict[str, str] | None:
    """By package. None if the file does not tell. `installed` has Python packages' metadata."""
    if change.path.endswith(_LOCKS):
        was, now = _locked(change.before) or {}, _locked(change.after)
        return None if now is None else dict(now.items() - was.items())
    if not _PYTHON.search(change.path) or not (known := dict(map(_declared, installed))):
        return None
    named = set(re.findall(r"[a-z0-9-]+", re.sub(r"[_.]", "-", "\n".join(change.added).lower())))
    return {name: known[name] for name in named & known.keys()}


def _locked(text: str) -> dict[str, str] | None:
    try:
        packages = msgspec.json.decode(text, type=_Lock).packages if text else []
    except msgspec.MsgspecError:
        return None
    if isinstance(packages, list):
        return {package.name: _as_expression(package.license) for package in packages}
    return {
        path.rpartition("node_modules/")[2]: _as_expression(package.license)
        for path, package in packages.items()
        if "node_modules/" in path
    }


def _as_expression(stated: object) -> str:
    """A list of licences is a choice."""
    return " OR ".join(map(str, stated)) if isinstance(stated, list) else str(stated)


def _declared(metadata: str) -> tuple[str, str]:
    fields = HeaderParser().parsestr(metadata)
    classifiers = fields.get_all("Classifier", ())
    classes = [c for c in classifiers if c.startswith("License ::") and c not in _NO_LICENCE]
    stated = fields["License-Expression"] or " OR ".join(classes) or fields["License"] or ""
    return re.sub(r"[_.]", "-", fields.get("Name", "").lower()), stated.partition("\n")[0]


def is_denied(licence: str, denied: Sequence[str]) -> bool:
    """A choice of licences is denied only if each one is."""
    licence = re.sub(r"(?i)general public licen[sc]e", r"\g<0> (GPL)", licence)
    options = [licence] if " AND " in licence else licence.split(" OR ")
    return all(any(word.lower() in option.lower() for word in denied) for option in options)
