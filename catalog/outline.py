"""The sections of a Markdown document, for holding a report to its template."""

import re


def sections(text: str) -> dict[str, str]:
    """The text under each heading, with that of its subheadings, by the heading's `key`."""
    lines = text.splitlines()
    found = _headings(text)
    ends = (
        next((start for deeper, _, start, _ in found[index:] if deeper <= level), len(lines))
        for index, (level, *_) in enumerate(found, start=1)
    )
    return {
        key(title): "\n".join(lines[body:end]).strip()
        for (_, title, _, body), end in zip(found, ends, strict=True)
    }


def key(title: str) -> str:
    """Case, numbering, emphasis and punctuation make no difference to a heading."""
    return " ".join(re.findall(r"[^\W\d_]+", title.casefold()))


def unfilled(template: str, report: str) -> list[str]:
    """The template's second-level headings that the report lacks, or has nothing under."""
    written = sections(report)
    wanted = (title for level, title, *_ in _headings(template) if level == 2)
    return [title for title in wanted if not written.get(key(title))]


def _headings(text: str) -> list[tuple[int, str, int, int]]:
    """Each one's level, its title, its first line and the line after it."""
    from markdown_it import MarkdownIt

    tokens = MarkdownIt().parse(text)
    return [
        (int(token.tag[1]), tokens[index + 1].content, token.map[0], token.map[1])
        for index, token in enumerate(tokens)
        if token.type == "heading_open" and token.map
    ]
