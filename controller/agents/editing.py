"""Changes to agents' files, worked out and checked. The caller commits or proposes them."""

import re
import secrets
from functools import cached_property
from typing import Any, NamedTuple

from sfg.catalog import names
from sfg.catalog.agent import ID, RESERVED_IDS, Agent, path_of
from sfg.catalog.agent_checks import check_agent
from sfg.catalog.agent_codes import AgentError, Code
from sfg.catalog.agent_rules import SYNTAX, Remark
from sfg.catalog.agent_text import as_yaml, with_enabled
from sfg.catalog.catalog import Catalog
from sfg.catalog.document import Node, parse
from sfg.catalog.findings import Finding, Report
from sfg.catalog.text import listing
from sfg.catalog.tree import check_size
from sfg.controller.engine.machine.personal import THIS_MACHINE
from sfg.gitstore import definition_views
from sfg.gitstore.definitions import SOURCE_TRAILER, Definition, Definitions, Revision
from sfg.gitstore.trees import CommitTree


class InvalidError(AgentError):
    def __init__(self, refusal: str, issues: list[Finding]) -> None:
        told = (f"{f'{i.key}: ' if i.key else ''}{i.message} ({i.code})" for i in issues)
        super().__init__(Code.INVALID, f"{refusal} {listing(told)}")
        self.issues = issues


class Edit(NamedTuple):
    id: str
    path: str
    content: bytes | None
    """None deletes the file."""
    agent: Agent | None
    subject: str
    warnings: list[Finding]
    is_restore: bool = False

    def message(self, source: str) -> str:
        return f"{self.subject}\n\n{SOURCE_TRAILER}: {'restore' if self.is_restore else source}"


class Checked(NamedTuple):
    agent: Agent | None
    """None if there are issues."""
    issues: list[Finding]
    warnings: list[Finding]

    def as_json(self) -> dict[str, Any]:
        return {
            "ok": not self.issues,
            "issues": [finding.as_json() for finding in self.issues],
            "warnings": [finding.as_json() for finding in self.warnings],
        }


def derived_id(name: object) -> str:
    """`night_desk` for `Night desk`."""
    slug = re.sub(r"[-_]+", "_", names.slug(str(name))).strip("_")[:64]
    return slug if ID.fullmatch(slug) and slug not in RESERVED_IDS else f"agent_{slug}"[:64]


class Editor:
    """The agents of one commit."""

    def __init__(self, definitions: Definitions) -> None:
        self.definitions = definitions

    @cached_property
    def _catalog(self) -> Catalog:
        return Catalog(CommitTree(self.definitions.repo, self.definitions.tip), THIS_MACHINE)

    def check(self, path: str, draft: bytes | dict[str, Any]) -> Checked:
        report = Report()
        if isinstance(draft, bytes):
            check_size(len(draft))
            root = parse(path, draft, report, SYNTAX)
        else:
            root = Node.of(draft, path)
        agent = check_agent(self._catalog, root, report) if root else None
        warnings = [finding for finding in report.findings if finding.severity == "warning"]
        return Checked(None if report.errors else agent, report.errors, warnings)

    def check_file(self, agent_id: str) -> Checked:
        """The file as it is, which need not be the live revision."""
        found = self.definitions.get(agent_id)
        if found.findings:
            return Checked(None, found.findings, [])
        if found.path is None:
            return Checked(self.definitions.live(agent_id).agent, [], [])
        return self.check(found.path, self._catalog.tree.read(found.path) or b"")

    def describe(self, agent_id: str, number: int | None = None) -> dict[str, Any]:
        """The agent, with the definition of its live revision or of another."""
        found = self.definitions.get(agent_id)
        shown = found.live if number is None else self.definitions.revision(agent_id, number)
        state = Checked(None, [], []) if found.archived else self.check_file(agent_id)
        return definition_views.summary(found) | {
            "issues": state.as_json()["issues"],
            "warnings": state.as_json()["warnings"],
            "shown_revision": shown and shown.number,
            "definition": shown and shown.agent.written(),
            "grants": sorted(shown.agent.grants) if shown else [],
        }

    def check_base(self, agent_id: str, base: int) -> None:
        """0 is the base of a file that has never been valid."""
        history = self.definitions.history(agent_id)
        if base != (last := history[-1].number if history else 0):
            raise AgentError(
                Code.CONFLICT,
                f"The agent `{agent_id}` is at revision {last}, not {base}. Look at what it is "
                "now, and try again with that base.",
            )

    def create(self, draft: dict[str, Any]) -> Edit:
        agent_id = str(draft.get("id") or derived_id(draft.get("name", "")))
        if agent_id in self.definitions.ids() or self.definitions.blob_of(agent_id):
            message = (
                f"There is an agent `{agent_id}` already. Give another `id`, or save that one."
            )
            raise AgentError(Code.EXISTS, message)
        draft = _with_slug(draft, None) | {"id": agent_id, "enabled": False}
        path = path_of(agent_id if ID.fullmatch(agent_id) else "new")
        return self._written(path, draft, f"Create the agent {agent_id}")

    def save(self, agent_id: str, draft: dict[str, Any], *, disable: bool = False) -> Edit:
        """The draft replaces the whole definition, but cannot switch the agent on or off."""
        found, path = self._own(agent_id)
        if draft.get("id") not in (None, agent_id):
            remark = Remark(["id"], "id_immutable", "An id never changes. Create another agent.")
            raise InvalidError("Not saved.", [remark.placed(Node.of(draft, path), "error")])
        now = found.live.agent if found.live else None
        enabled = bool(now and now.enabled and not disable)
        draft = _with_slug(draft, now) | {"id": agent_id, "enabled": enabled}
        edit = self._written(path, draft, f"Change the agent {agent_id}")
        if now and edit.agent and now.meaning == edit.agent.meaning and not found.findings:
            return edit._replace(content=self._catalog.tree.read(path))  # Its comments stay.
        return edit

    def switch(self, agent_id: str, enabled: bool) -> Edit:
        found, path = self._own(agent_id)
        verb = "Enable" if enabled else "Disable"
        if found.findings:
            # With one line changed it would still be broken, and so change nothing.
            live = found.live
            if live and live.agent.enabled and not enabled:
                content = with_enabled(path, self.definitions.text_of(live), False)
                subject = f"Disable the agent {agent_id}, and undo its broken edit"
                said = f"The broken edit is undone: this is revision {live.number}'s text again."
                undone = Finding(path, 1, 1, "agent.edit_undone", said, "warning")
                return Edit(agent_id, path, content, None, subject, [undone])
            back = f", or run `sfg agents restore {agent_id} {live.number}`" if live else ""
            refusal = f"{path} has issues. Correct it{back}, and then {verb.lower()} it."
            raise InvalidError(refusal, found.findings)
        content = with_enabled(path, self._catalog.tree.read(path) or b"", enabled)
        subject = f"{verb} the agent {agent_id}"
        if enabled:
            return self._checked(path, content, subject)
        # A clash with another agent is no reason to leave this one running.
        return Edit(agent_id, path, content, None, subject, [])

    def restore(self, revision: Revision) -> Edit:
        """It stays as enabled as it is now. One that was archived comes back disabled."""
        agent_id = revision.agent.id
        found = self.definitions.get(agent_id)
        if revision.commit is None:
            raise _fixed(agent_id)
        path = found.path or path_of(agent_id)
        enabled = bool(found.path and found.live and found.live.agent.enabled)
        content = with_enabled(path, self.definitions.text_of(revision), enabled)
        subject = f"Restore revision {revision.number} of the agent {agent_id}"
        return self._checked(path, content, subject)._replace(is_restore=True)

    def archive(self, agent_id: str) -> Edit:
        return Edit(
            agent_id, self._own(agent_id)[1], None, None, f"Archive the agent {agent_id}", []
        )

    def _own(self, agent_id: str) -> tuple[Definition, str]:
        """An agent that has a file, and the file's path."""
        found = self.definitions.get(agent_id)
        if found.path is None:
            self.definitions.live(agent_id)  # Raises for one that is archived.
            raise _fixed(agent_id)
        return found, found.path

    def _written(self, path: str, draft: dict[str, Any], subject: str) -> Edit:
        agent, issues, _ = self.check(path, draft)
        if agent is None:
            raise InvalidError("Not saved.", issues)
        return self._checked(path, as_yaml(agent), subject)

    def _checked(self, path: str, content: bytes, subject: str) -> Edit:
        agent, issues, warnings = self.check(path, content)
        if agent is None:
            raise InvalidError("Nothing changed.", issues)
        return Edit(agent.id, path, content, agent, subject, warnings)


def _fixed(agent_id: str) -> AgentError:
    return AgentError(
        Code.INVALID,
        f"`{agent_id}` comes with sfg, and cannot be changed. A file {path_of(agent_id)} would "
        "take its place.",
    )


def _with_slug(draft: dict[str, Any], now: Agent | None) -> dict[str, Any]:
    """A save keeps the web chat's link, makes one that is missing, and replaces it for `""`."""
    chat = draft.get("web_chat")
    if chat is None and now:
        chat = now.web_chat.written()
    if not isinstance(chat, dict) or chat.get("slug") not in (None, ""):
        return draft | {"web_chat": chat}
    is_rotated = chat.get("slug") == ""
    kept = now.web_chat.slug if now and not is_rotated else None
    fresh = secrets.token_hex(12) if is_rotated or chat.get("enabled") else None
    return draft | {"web_chat": chat | {"slug": kept or fresh}}
