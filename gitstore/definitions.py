"""Agents' revisions: the first-parent commits that changed what an agent's file means."""

import re
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from sfg.catalog import agent_builtins
from sfg.catalog.agent import FOLDER, ID, Agent, id_at, path_of
from sfg.catalog.agent_codes import AgentError, Code
from sfg.catalog.agent_rules import SYNTAX, parse_agent
from sfg.catalog.findings import Finding
from sfg.catalog.text import listing, one_line, suggestion
from sfg.catalog.tree import UnreadableError
from sfg.gitstore.commits import commit_at
from sfg.gitstore.objects import EXECUTABLE, FILE, LINK, Entry
from sfg.gitstore.repository import Repository
from sfg.gitstore.trees import CommitTree, layout_at

SOURCE_TRAILER = "Sfg-Source"
SHALLOW = "This clone is shallow, and may lack earlier revisions: run `git fetch --unshallow`."
# `git merge --squash` indents the messages that it quotes.
_SOURCE = re.compile(rf"^ *{SOURCE_TRAILER}: (console|api|restore|author)\s*$", re.MULTILINE)
_MERGED_COMMITS_SEARCHED = 50


class Revision(NamedTuple):
    number: int
    """0 for an agent that comes with sfg, which has no commit, author or time."""
    commit: str | None
    author: str | None
    at: datetime | None
    source: str
    subject: str
    agent: Agent


class Definition(NamedTuple):
    id: str
    path: str | None
    """None if it is built in or archived."""
    live: Revision | None
    archived: bool
    findings: list[Finding]
    """The issues of the file as it is at the tip. With any, `live` is an earlier revision."""


class _Past(NamedTuple):
    revisions: tuple[Revision, ...]
    live: Revision | None
    existed: bool


_PASTS: dict[tuple[Path, str], tuple[object, _Past]] = {}
"""Each agent's as of the last tip asked about, so that a chat message costs no walk of history."""
_parsed = lru_cache(64)(parse_agent)


class Definitions:
    def __init__(self, repo: Repository, tip: str) -> None:
        self.repo, self.tip = repo, tip

    @cached_property
    def _present(self) -> dict[str, str]:
        layout = layout_at(self.repo, self.tip)
        files = self._files(self.tip).items()
        return {name: path for name, (path, _) in files if not layout.excludes(path)}

    def ids(self) -> list[str]:
        """Those with a file at the tip, valid or not, and the built-in ones."""
        return sorted({*self._present, *agent_builtins.IDS})

    def get(self, agent_id: str) -> Definition:
        if path := self._present.get(agent_id):
            findings = self._read(self.tip, agent_id)[1]
            return Definition(agent_id, path, self._past(agent_id).live, False, list(findings))
        if agent_id in agent_builtins.IDS:
            agent = agent_builtins.built_in(agent_id)
            live = Revision(0, None, None, None, "builtin", "Comes with sfg", agent)
            return Definition(agent_id, None, live, False, [])
        if self._past(agent_id).existed:
            return Definition(agent_id, None, None, True, [])
        shown = one_line(agent_id, 80)
        hint = suggestion(shown, self.ids()) or f" Known: {listing(self.ids())}."
        checkout = self.repo.checkout
        if checkout and ID.fullmatch(agent_id) and (checkout / path_of(agent_id)).exists():
            hint = f" {path_of(agent_id)} counts once it is committed on the watched branch."
        raise AgentError(Code.NOT_FOUND, f"There is no agent `{shown}`.{hint}")

    def live(self, agent_id: str) -> Revision:
        found = self.get(agent_id)
        if found.archived:
            raise AgentError(
                Code.ARCHIVED,
                f"The agent `{agent_id}` is archived: its file was deleted, or is excluded. "
                f"`sfg agents history {agent_id}` lists the revisions that can be restored.",
            )
        if found.live is None:
            more = f" {SHALLOW}" if self.repo.is_shallow else ""
            message = f"The agent has no valid revision. Correct {found.findings[0]}{more}"
            raise AgentError(Code.INVALID, message)
        return found.live

    def history(self, agent_id: str) -> list[Revision]:
        """Oldest first. The numbers go on when an id is used again."""
        live = self.get(agent_id).live
        return list(self._past(agent_id).revisions) or ([live] if live else [])

    def revision(self, agent_id: str, number: int) -> Revision:
        history = self.history(agent_id)
        if found := next((r for r in history if r.number == number), None):
            return found
        known = f"The last is {history[-1].number}." if history else "It has none."
        more = f" {SHALLOW}" if self.repo.is_shallow else ""
        message = f"The agent `{agent_id}` has no revision {number}. {known}{more}"
        raise AgentError(Code.REVISION_NOT_FOUND, message)

    def text_of(self, revision: Revision) -> bytes:
        """The file as that revision wrote it, comments and all."""
        if revision.commit is None:
            return agent_builtins.source(revision.agent.id)
        return self.repo.objects.read(self._files(revision.commit)[revision.agent.id][1].id)

    def blob_of(self, agent_id: str) -> str | None:
        """The id of its file's content at the tip."""
        file = self._files(self.tip).get(agent_id)
        return file[1].id if file else None

    def _files(self, commit: str) -> dict[str, tuple[str, Entry]]:
        """Of two for one id, `.yaml` counts before `.yml`."""
        found: dict[str, tuple[str, Entry]] = {}
        for name, entry in sorted(self.repo.objects.children(commit, FOLDER).items()):
            agent_id = id_at(path := f"{FOLDER}/{name}")
            if agent_id is not None and entry.mode in (FILE, EXECUTABLE, LINK):
                found.setdefault(agent_id, (path, entry))
        return found

    def _read(self, commit: str, agent_id: str) -> tuple[Agent | None, list[Finding]]:
        """Neither an agent nor an issue if there is no file."""
        if (file := self._files(commit).get(agent_id)) is None:
            return None, []
        path, entry = file
        try:
            if entry.mode == LINK:
                raise UnreadableError("It is a link, whose history says nothing. Copy the file in.")
            return _parsed(path, CommitTree(self.repo, commit).read(path) or b"")
        except UnreadableError as error:
            return None, [Finding(path, 1, 1, SYNTAX, str(error), "error")]

    def _past(self, agent_id: str) -> _Past:
        if not ID.fullmatch(agent_id):
            return _Past((), None, False)
        shallow = self.repo.common_dir / "shallow"
        key = self.repo.common_dir, agent_id
        as_of = self.tip, shallow.read_bytes() if self.repo.is_shallow else None
        if (known := _PASTS.get(key)) and known[0] == as_of:
            return known[1]
        past = self._walk(agent_id)
        if past.existed:
            _PASTS[key] = as_of, past
        return past

    def _walk(self, agent_id: str) -> _Past:
        files = (f":(top,literal,icase){FOLDER}/{agent_id}.agent.{end}" for end in ("yaml", "yml"))
        changes = self.repo.git.text("rev-list", "--first-parent", self.tip, "--", *files)
        revisions: list[Revision] = []
        live, existed = None, False
        for commit in reversed(changes.split()):
            agent, issues = self._read(commit, agent_id)
            existed = existed or bool(agent or issues)
            if agent is None and not issues:
                live = None
            elif agent and (live is None or live.agent.meaning != agent.meaning):
                live = self._revision(len(revisions) + 1, commit, agent)
                revisions.append(live)
        return _Past(tuple(revisions), live, existed)

    def _revision(self, number: int, commit: str, agent: Agent) -> Revision:
        objects = self.repo.objects
        made = commit_at(objects, commit)
        return Revision(
            number,
            commit,
            one_line(str(made.author)),
            datetime.fromtimestamp(objects.commit(commit).commit_time, UTC),
            self._source(commit, agent.id),
            one_line(made.subject),
            agent,
        )

    def _source(self, commit: str, agent_id: str) -> str:
        """What the trailer says, of the commit that made the file so: a merge only brings it."""
        objects, (path, entry) = self.repo.objects, self._files(commit)[agent_id]
        for _ in range(_MERGED_COMMITS_SEARCHED):
            known = (parent for parent in objects.parents(commit) if parent in objects)
            if not (same := [parent for parent in known if objects.entry(parent, path) == entry]):
                break
            commit = same[0]
        stated = _SOURCE.findall(commit_at(objects, commit).message)
        return stated[-1] if stated else "file"
