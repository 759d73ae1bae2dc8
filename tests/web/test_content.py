"""What agents and commands wrote, as it is shown."""

import json
import re
from html import unescape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sfg.catalog.text import printable
from sfg.gitstore.changes import Change
from sfg.gitstore.repository import Repository
from sfg.web.content import paging, prose, transcript
from sfg.web.content.diffs import Diff
from sfg.web.content.highlight import Highlighter


def text_of(html):
    return unescape(re.sub(r"<[^>]*>", "", str(html)))


@pytest.mark.parametrize(
    "markdown",
    [
        "<script>1</script>",
        "<a href='https://example.com' onclick=1>a</a>",
        "[a](javascript:1)",
        "[a](JaVa&#x53;cript:1)",
        "[a](data:text/html,a)",
        "<vbscript:a>",
        "[a](//example.com)",
        "[a](/api/runs)",
        "[a]\n\n[a]: file:///etc/hosts",
        "![a](https://example.com/a.png)",
        "![a](data:image/png;base64,AAAA)",
        '```"><script>\n<script>\n```',
        "```html\n<script>1</script>\n```",
    ],
)
def test_markdown_runs_nothing_and_loads_nothing(markdown):
    tags = " ".join(re.findall(r"<[^>]*>", prose.render(markdown)))
    assert not re.search(r"<script|<img|href=|src=|onclick", tags)


def test_markdown_links_to_the_web_and_to_what_is_found():
    html = prose.render("[a](https://example.com) [b](b.md) [c](c.md)", page={"b.md": "/b"}.get)
    assert re.findall(r'href="([^"]*)"', html) == ["https://example.com", "/b"]


def test_markdown_as_windows_saves_it():
    assert prose.render("\ufeff# Plan\r\n\r\n- one\r\n") == prose.render("# Plan\n\n- one\n")


@given(
    st.lists(st.text(st.sampled_from("ab \"'<&/*#{}`\\\t\r\x1b\x0c\u2028é"), max_size=12)),
    st.sampled_from(["py", "js", "html", "sh", "yaml", "json", "c", "rb", "none"]),
)
def test_colour_changes_no_character_and_no_line(lines, language):
    coloured = Highlighter().lines(lines, language)
    assert list(map(text_of, coloured)) == list(map(printable, lines))


@pytest.mark.parametrize("lines", [0, 1, 999, 1000, 1001, 2000])
@pytest.mark.parametrize("end", ["", "\n"])
def test_the_pages_of_a_text_hold_each_line_once(lines, end):
    every = [str(n) for n in range(lines)]
    content = ("\n".join(every) + end * bool(lines)).encode()
    last = paging.page_of_text(content, None)
    pages = [paging.page_of_text(content, n + 1) for n in range(last.last)]
    assert [line for page in pages for line in page.items] == every
    assert [page.offset for page in pages] == list(range(0, lines or 1, paging.LINES))


def test_a_line_longer_than_a_page_is_broken_between_characters():
    line = "a" + "é€" * 100_000
    content = line.encode()
    pages = range(1, paging.page_of_text(content, None).last + 1)
    assert len(pages) > 1
    assert "".join(paging.page_of_text(content, n).items[0] for n in pages) == line


def test_calls_are_folded_with_their_results():
    entries = [
        "→ Next I will look.",
        '→ read {"path": "a.py"}',
        '→ read {"path": "b.py"}',
        "  one\n  two",
    ]
    entries += ["  ✗ No such file", '→ bash {"command": "ls"}', "  a.py", "Done."]
    said, both, one, done = transcript.turns(json.dumps({"transcript": entries}).encode())
    assert (said.said, done.said) == ("→ Next I will look.", "Done.")
    assert (both.gist, both.results, both.failed) == ("a.py", ["one\ntwo", "✗ No such file"], True)
    assert (one.gist, one.results, one.failed) == ("ls", ["a.py"], False)


def test_each_kind_of_change(project):
    text = "".join(f"line {n}\n" for n in range(20))
    project.commit({"old.txt": text, "gone": "x\n", "tool": "y\n", "end": "a\nb\n"})
    project.git("mv", "old.txt", "new\tné.txt")
    project.git("rm", "gone")
    (project.path / "tool").chmod(0o755)
    (project.path / "picture").write_bytes(b"\0\1")
    project.git("add", "--all")
    project.commit({"end": "a\nc", "new\tné.txt": text + "more\n"})
    ends = project.git("rev-parse", "HEAD~", "HEAD").split()
    diff = Diff(Change(Repository(project.path), *ends))
    assert (diff.added, diff.removed) == (2, 2)
    assert {
        shown.file.new.path: (
            shown.status.strip(),
            shown.remark or [line.kind + line.text for line, _ in shown.lines if line.kind in "+-"],
        )
        for shown in diff.page(1).items
    } == {
        "end": ("", ["-b", "+c"]),
        "gone": ("deleted", ["-x"]),
        "new\tné.txt": ("renamed", ["+more"]),
        "picture": ("added", "A binary file."),
        "tool": ("mode 100644 → 100755", "No line differs."),
    }
