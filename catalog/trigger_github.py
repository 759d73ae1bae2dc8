"""A trigger whose source is `github.*`: its `config`, and what it listens for."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from sfg.catalog.model import Amount, Model, Texts, matching
from sfg.catalog.providers import SecretRef
from sfg.catalog.text import hint_for

FIELDS = (
    *("action", "number", "title", "url", "author", "repo", "updatedAt", "body", "labels"),
    *("sender", "head_sha", "head_ref", "base_ref", "draft", "label", "state", "comments"),
)
"""Of its events."""
USUAL_TOKEN = "GITHUB_TOKEN"
"""As a `secretRef`, it stands for the token that sfg delivers with."""

Subject = Literal["issue", "pull"]
_LABELS = {"labeled": "labeled", "unlabeled": "unlabeled"}
_OF_ISSUES = {name: name for name in ("opened", "closed", "reopened")}
_OF_PULLS = {name: name for name in ("opened", "closed", "merged")}
_OF_PULLS |= dict.fromkeys(("synchronize", "reopened", "ready_for_review", "edited"), "updated")


class GitHubConfig(Model):
    repo: Annotated[str, matching(r"(?a)[\w-]+/[\w.-]*\w[\w.-]*(?<!\.git)", "owner/name")]
    """The repository to watch, as owner/name."""
    secretRef: SecretRef = USUAL_TOKEN  # noqa: N815
    """Names the token."""
    senders: Texts = ()
    """Logins that need no write access, or `anyone`."""
    poll_seconds: Annotated[Amount, Field(gt=0, le=86_400)] = 60
    """The time between two looks."""

    @property
    def feed(self) -> str:
        """Triggers for which this is the same share one poll."""
        return f"{self.repo.lower()} {self.secretRef}"

    def welcomes(self, login: str) -> bool:
        named = {name.lower().lstrip("@") for text in self.senders for name in _words(text)}
        return not named.isdisjoint({"anyone", login.lower()})


class Interest(NamedTuple):
    subjects: tuple[Subject, ...]
    actions: dict[str, str]
    """By GitHub's name for what can happen, the `action` that this trigger knows it as."""


def interest(source: str, match: Mapping[str, Any]) -> Interest:
    subjects, usual, on_request = _offered(source)
    asked = _action_in(source, match)
    if asked in usual | on_request or asked in usual.values():
        pairs = (usual | on_request).items()
        spelt = str(match.get("action", asked))
        return Interest(subjects, {kind: spelt for kind, name in pairs if asked in (kind, name)})
    by_label = "label" in match and "labeled" in on_request
    return Interest(subjects, {"labeled": "labeled"} if by_label else usual)


def doubts(source: str, match: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """The keys of `match` that no event will fit, and why."""
    _, usual, on_request = _offered(source)
    known = dict.fromkeys((*usual.values(), *usual, *on_request))
    if "action" in match and (asked := _action_in(source, match)) not in known:
        hint = hint_for(asked, known, most=50)
        yield "action", f"`{source}` has no action `{asked}`, so nothing will match.{hint}"
    if "labels" in match and not isinstance(match["labels"], list):
        yield "labels", "`labels` is the whole list. For a label that is put on, write `label`."
    if "state" in match and "submitted" not in usual:
        yield "state", "Only the events of `github.review` have a `state`."


def _offered(source: str) -> tuple[tuple[Subject, ...], dict[str, str], dict[str, str]]:
    """Its subjects, what it hears by default, and what only if `match` asks."""
    match [*source.lower().replace("-", "_").split("."), ""][1].removesuffix("s"):
        case "issue":
            return ("issue",), _OF_ISSUES, _LABELS
        case "label" | "labeled" | "labelled":
            return ("issue", "pull"), {"labeled": "labeled"}, _LABELS
        case "review" | "pr_review" | "pull_request_review":
            return ("pull",), {"submitted": "submitted"}, {}
    return ("pull",), _OF_PULLS, _LABELS


def _action_in(source: str, match: Mapping[str, Any]) -> str:
    """It may also end the source, as in `github.issues.opened`."""
    named = match.get("action", "".join(source.split(".")[2:]))
    return str(named).lower().replace("labelled", "labeled")


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split()
