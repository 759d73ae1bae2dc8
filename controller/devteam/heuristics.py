"""What a change seems to touch, by its words, its paths and its lines. Pure.

Each gives the evidence that it found. A false alarm costs one review, so they lean that way.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from sfg.catalog.text import one_line

if TYPE_CHECKING:
    from sfg.controller.devteam.diff import FileChange


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{pattern})\b", re.IGNORECASE)


_STOPLIST = {
    "authentication": _words(
        r"o?auth[nz2]?|authenticat\w+|authori[sz]\w+|log ?ins?|sign ?ins?"
        r"|sso|saml|oidc|jwts?|mfa|2fa"
    ),
    "credentials": _words(
        r"credentials?|passwords?|secrets?|(?:api|private|ssh) keys?"
        r"|(?:access|api|bearer|refresh|session) tokens?"
    ),
    "cryptography": _words(r"crypto|cryptograph\w+|(?:en|de)crypt\w*|ciphers?|hmac|tls"),
    "personal or regulated data": _words(
        r"pii|phi|gdpr|hipaa|pci|ssns?|social security|personal (?:data|information)"
    ),
    "payments": _words(
        r"payments?|billing|refunds?|payouts?|stripe|paypal|(?:credit|debit) cards?"
    ),
    "migrations": _words(r"migrations?|schema changes?|(?:alter|drop) table|backfills?"),
    "feature flags": _words(r"feature (?:flag|toggle)s?"),
}

_MANIFEST = re.compile(
    r"(?:^|/)(?:package(?:-lock)?\.json|yarn\.lock|pnpm-lock\.yaml|requirements[^/]*\.(?:txt|in)"
    r"|pyproject\.toml|setup\.(?:py|cfg)|Pipfile|[^/]*\.lock|go\.(?:mod|sum)|Cargo\.toml|Gemfile"
    r"|composer\.json|pom\.xml|build\.gradle(?:\.kts)?|[^/]*\.csproj)$"
)
_SECURITY_PATH = _words(
    r"o?auth[nz2]?|authenticat\w+|authori[sz]\w+|logins?|sessions?|crypto\w*|payments?|billing|pii"
    r"|secrets?|tokens?|passwords?|permissions?|docker\w*|compose|infra\w*|tf|github workflows"
)
_SECURITY_TEXT = re.compile(
    r"bcrypt|scrypt|argon2|pbkdf2|password_?hash|hash_?password|\bjwt|jsonwebtoken|oauth|cipher"
    r"|\baes\b|\bhmac\b|csrf|xsrf|is_?admin|has_?(?:permission|role)|login_required|authori[sz]"
    r"""|["'`](?:select|insert|update|delete)\b[^\n]{0,200}?\b(?:from|into|set)\b"""
    r"""[^\n]{0,200}?(?:["'`]\s*[+%]|\{\w|["']\.format\()""",
    re.IGNORECASE,
)
_MIGRATION_PATH = re.compile(
    r"(?:^|/)(?:migrat(?:e|ions?)|alembic|db|database|prisma)/|\.sql$"
    r"|(?:^|/)schema\.(?:rb|prisma|py|ts)$",
    re.IGNORECASE,
)
_DDL = re.compile(
    r"\b(?:create|alter|drop|rename|add)[\s_]+(?:unique\s+)?(?:table|column|index)\b", re.IGNORECASE
)
_INTERFACE = re.compile(r"\.(?:html?|[jt]sx|vue|svelte|astro|s?css|less|erb|hbs|jinja2?|twig)$")
_PROSE = re.compile(r"\.(?:md|mdx|rst|adoc)$|(?:^|/)(?:docs?/|README|CHANGELOG)", re.IGNORECASE)
_CALLS_FOR = {
    "accessibility": _words(r"accessib\w+|a11y|wcag|screen readers?|aria|keyboard"),
    "observability": _words(
        r"observab\w+|metrics?|tracing|telemetry|logging|alert(?:s|ing)?|slos?"
    ),
    "verification": _words(
        r"invariants?|pars(?:ers?|ing)|round trips?|concurren\w+|state machines?|algorithms?"
        r"|idempoten\w+|seriali[sz]\w+|rounding|property tests?"
    ),
    "performance": _words(r"performance|latency|throughput|p9[59]|bundle size|load time|cach\w+"),
}
AUDITS = tuple(_CALLS_FOR)


def _list_of(*topics: re.Pattern[str]) -> str:
    fillers = "the|an?|any|no|new|existing|database|and|n?or|code|flow|logic|changes?"
    return rf"(?:(?:{'|'.join(topic.pattern for topic in topics)}|{fillers}) )+"


# Only a whole clause that limits the change's scope is passed over. "Payments are not recorded" and
# "refunds must not need approval" are about payments.
_TOPICS = _list_of(*_STOPLIST.values(), *_CALLS_FOR.values())
_CHORES = _list_of(_STOPLIST["migrations"], _STOPLIST["feature flags"], *_CALLS_FOR.values())
_THE_CHANGE = r"(?:(?:this|it|that|we|the|change|work|fix|task|feature|there|and|also|please) )*"
_NOT = r"(?:(?:does|do|will|must|should|is|are) not|(?:does|do|wo|is|are)n t|without)"
_TOUCH = r"(?:touch|chang|affect|involv|modif|impact|alter|relat|concern)\w*"
_NEED = r"(?:need|requir)\w*"
_DENIALS = (
    rf"{_THE_CHANGE}(?:{_NOT} {_TOUCH}|is unrelated to|has nothing to do with) .*",
    rf"{_THE_CHANGE}(?:(?:with|makes?|needs?|is|are) )?no {_TOUCH} (?:to|on|in) .*",
    rf"{_THE_CHANGE}(?:{_NOT} {_NEED}|{_NEED} no|with no) {_CHORES}",
    rf"{_TOPICS}(?:is|are|stays?|remains?) (?:out of scope|un{_TOUCH}) ",
    rf"{_TOPICS}{_NOT} (?:be )?{_TOUCH} ",
    rf"no {_TOPICS}(?:(?:is |are )?{_TOUCH} )?|no {_CHORES}(?:is |are )?{_NEED} ",
    r"out of scope .*",
)
_DENIAL = re.compile("|".join(_DENIALS), re.IGNORECASE)
_CLAUSE_END = re.compile(r"[.;!?](?:\s|$)|\n|,? (?:but|and then|while|so|when|because) ")
_BEFORE_A_DENIAL = re.compile(r"(?=\b(?:without|with no)\b)|(?:,| and)(?= (?:no|it|this|do\w*) )")


def _spaced(text: str) -> str:
    """`api/PaymentForm.tsx` as `api Payment Form tsx`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", text)))


def _clauses(prose: str) -> Iterator[str]:
    for sentence in _CLAUSE_END.split(prose):
        for clause in map(_spaced, _BEFORE_A_DENIAL.split(sentence)):
            if not _DENIAL.fullmatch(f"{clause} "):
                yield clause


def stoplist(prose: str = "", paths: Iterable[str] = ()) -> list[str]:
    """Each topic that is too risky for a light track, with where it was seen."""
    places = [*((c, c) for c in _clauses(prose)), *((_spaced(path), path) for path in paths)]
    found = (
        (topic, next((shown for text, shown in places if pattern.search(text)), None))
        for topic, pattern in _STOPLIST.items()
    )
    return [f'{topic} ("{one_line(shown, 80)}")' for topic, shown in found if shown]


def is_manifest(path: str) -> bool:
    return _MANIFEST.search(path) is not None


def is_prose(path: str) -> bool:
    return _PROSE.search(path) is not None


def security(changes: Sequence["FileChange"]) -> list[str]:
    paths = (
        c.path for c in changes if is_manifest(c.path) or _SECURITY_PATH.search(_spaced(c.path))
    )
    return [*paths, *_in_lines(_SECURITY_TEXT, changes)]


def migration(changes: Sequence["FileChange"]) -> list[str]:
    return [*(c.path for c in changes if _MIGRATION_PATH.search(c.path)), *_in_lines(_DDL, changes)]


def _in_lines(pattern: re.Pattern[str], changes: Sequence["FileChange"]) -> Iterator[str]:
    for change in changes:
        if not change.path.endswith((".md", ".rst")) and (found := pattern.search(change.touched)):
            yield f"{change.path}: {one_line(found[0], 80)}"


def audits_called_for(prose: str, paths: Sequence[str]) -> set[str]:
    texts = [*_clauses(prose), *map(_spaced, paths)]
    called = {name for name, words in _CALLS_FOR.items() if any(map(words.search, texts))}
    return called | (
        {"accessibility", "performance"} if any(map(_INTERFACE.search, paths)) else set()
    )
