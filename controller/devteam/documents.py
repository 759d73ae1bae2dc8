"""Reading the team's own documents: a brief's criteria, and a feature's scenarios. Pure."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from sfg.catalog import outline
from sfg.catalog.text import listing

_ID = r"AC[-\u2010-\u2013 ]?0*(\d{1,6})\b"
_DEFINED = re.compile(
    rf"^[ \t>|#*_`+-]*(?:\d+[.)] +)?(?:\[[ xX]?\] *)?[*_`\[(]*{_ID}", re.MULTILINE
)
_SCENARIO = re.compile(r"(?:Scenario(?: Outline| Template)?|Example):(.*)")
_NOTHING = re.compile(r"\W*(?:none|n/?a|nothing)\b", re.IGNORECASE)


def criteria(brief: str) -> list[str]:
    """Those that start a line under Acceptance Criteria. One that is repeated is given twice."""
    section = outline.sections(brief).get("acceptance criteria", "")
    return [f"AC-{number}" for number in _DEFINED.findall(section)]


def mentioned(text: str) -> list[str]:
    return [f"AC-{number}" for number in re.findall(_ID, text, re.IGNORECASE)]


def scenarios(feature: str) -> Iterator[tuple[str, list[str]]]:
    """Each one's title, and the criteria that it is tagged with."""
    tags: list[str] = []
    for line in map(str.strip, feature.splitlines()):
        if line.startswith("@"):
            tags += mentioned(line)
        elif line and not line.startswith("#"):
            if found := _SCENARIO.match(line):
                yield found[1].strip(), tags
            tags = []


def gaps(wanted: Sequence[str], covered: Iterable[str], noun: str) -> Iterator[str]:
    found = set(covered)
    if orphans := [name for name in wanted if name not in found]:
        yield f"There is no {noun} for {listing(orphans, 50)}."
    if strays := sorted(found - set(wanted)):
        yield f"The brief has no {listing(strays, 50)}, and there is a {noun} for that."


def repeated(names: Iterable[str]) -> list[str]:
    return [name for name, times in Counter(names).items() if times > 1]


def says_something(section: str | None) -> bool:
    return bool(section) and not _NOTHING.match(str(section))


def statements(document: str) -> str:
    """What it says will be done: without its headings, and without what is out of scope."""
    text = "\n".join(document.splitlines())
    text = text.replace(outline.sections(text).get("out of scope", ""), "", 1)
    return re.sub(r"(?m)^ {0,3}#+ .*", "", text)
