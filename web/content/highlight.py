"""Code as escaped HTML, line by line, in colour where there is time for it."""

import time
from collections.abc import Iterator
from pathlib import PurePosixPath

from markupsafe import Markup, escape
from pygments.lexers import get_lexer_by_name
from pygments.token import Token, is_token_subtype

from sfg.catalog.text import printable

# A lexer is a heap of regular expressions run on hostile text, so only well-trodden ones are used.
_LEXERS = {
    **{name: name for name in ("css", "diff", "go", "html", "java", "json", "lua", "php", "sql")},
    **{name: name for name in ("swift", "toml", "xml", "ini", "scala", "make", "docker")},
    **dict.fromkeys(("python", "py", "pyi"), "python"),
    **dict.fromkeys(("javascript", "js", "jsx", "mjs", "cjs"), "javascript"),
    **dict.fromkeys(("typescript", "ts", "tsx"), "typescript"),
    **dict.fromkeys(("bash", "sh", "shell", "zsh"), "bash"),
    **dict.fromkeys(("c", "h", "cc", "cpp", "hpp"), "cpp"),
    "rust": "rust",
    "rs": "rust",
    "ruby": "ruby",
    "rb": "ruby",
    "yaml": "yaml",
    "yml": "yaml",
    "kotlin": "kotlin",
    "kt": "kotlin",
    "csharp": "csharp",
    "cs": "csharp",
    "svg": "xml",
    "tf": "terraform",
    "makefile": "make",
    "dockerfile": "docker",
    "feature": "gherkin",
}
_CLASSES = (
    (Token.Comment, "tc"),
    (Token.Keyword, "tk"),
    (Token.Operator.Word, "tk"),
    (Token.String, "ts"),
    (Token.Number, "tn"),
    (Token.Generic.Inserted, "tg"),
    (Token.Generic.Deleted, "tk"),
    *((name, "tg") for name in (Token.Name.Tag, Token.Name.Attribute)),
    *((name, "tf") for name in (Token.Name.Function, Token.Name.Class, Token.Name.Decorator)),
)
_LONGEST_COLOURED_LINE = 400
_SECONDS = 1.0


def language_of(path: str) -> str:
    name = PurePosixPath(path.lower())
    return name.suffix[1:] or name.name


def plain(line: str) -> Markup:
    return escape(printable(line))


class Highlighter:
    """For one page. Once its time is used up, the rest comes plain."""

    def __init__(self) -> None:
        self._deadline = time.monotonic() + _SECONDS

    def lines(self, lines: list[str], language: str) -> list[Markup]:
        coloured = list(self._coloured(lines, _LEXERS[language])) if language in _LEXERS else []
        return coloured + [plain(line) for line in lines[len(coloured) :]]

    def _coloured(self, lines: list[str], lexer: str) -> Iterator[Markup]:
        if time.monotonic() > self._deadline:
            return
        is_long = [len(line) > _LONGEST_COLOURED_LINE for line in lines]
        short = ("" if long else printable(line) for line, long in zip(lines, is_long, strict=True))
        text = "".join(f"{line}\n" for line in short)
        number, parts = 0, list[Markup]()
        for _, token, value in get_lexer_by_name(lexer).get_tokens_unprocessed(text):
            if time.monotonic() > self._deadline:
                return
            style = next((style for kind, style in _CLASSES if is_token_subtype(token, kind)), None)
            for index, piece in enumerate(value.split("\n")):
                if index:
                    yield plain(lines[number]) if is_long[number] else Markup().join(parts)
                    number, parts = number + 1, []
                span = Markup('<span class="{}">{}</span>')
                parts.append(span.format(style, piece) if style and piece else escape(piece))

    def block(self, text: str, language: str) -> Markup:
        return Markup("\n").join(self.lines(text.removesuffix("\n").split("\n"), language))
