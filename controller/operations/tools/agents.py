"""The tools that read agents' definitions, and those that propose changes to them."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from sfg.catalog import agent_builtins
from sfg.catalog.agent import ID, Agent, path_of
from sfg.catalog.agent_codes import AgentError, Code
from sfg.catalog.agent_rights import excess
from sfg.catalog.errors import SfgError
from sfg.catalog.text import listing
from sfg.controller.agents.caller import Caller
from sfg.controller.agents.editing import Edit, Editor, derived_id
from sfg.controller.operations import proposals
from sfg.controller.operations.operation import operation
from sfg.controller.tools.tool import Arguments
from sfg.gitstore import definition_views
from sfg.gitstore.definitions import Definitions
from sfg.gitstore.sessions.reader import Sessions

Draft = Annotated[dict[str, Any], Field(description="The keys of the agent's file, as an object.")]
Base = Annotated[int, Field(description="The `revision` that get_agent gave.")]


class Named(Arguments):
    id: str


class Get(Named):
    revision: int | None = Field(None, description="Default: the live one.")


class Validate(Arguments):
    id: str | None = Field(None, description="An agent whose file to check.")
    definition: dict[str, Any] | None = Field(None, description="Or a draft, as an object.")
    yaml: str | None = Field(None, description="Or a draft, as the text of its file.")


class Create(Arguments):
    definition: Draft


class Save(Named):
    definition: Draft
    base_revision: Base


class Restore(Named):
    revision: int
    base_revision: Base


@operation()
def list_agents(caller: Caller, _: Arguments) -> dict[str, Any]:
    """List the project's agents, each with its revision, its state and its file's issues."""
    seen = _editor(caller).definitions
    return {
        "agents": [
            definition_views.summary(seen.get(name)) | _pending(caller, seen, name)
            for name in seen.ids()
        ]
    }


@operation(Get)
def get_agent(caller: Caller, args: Get) -> dict[str, Any]:
    """Get an agent's definition, revision, grants, issues and warnings. With `proposed`, it is
    as you have proposed it, and not yet in effect."""
    editor = _editor(caller)
    return editor.describe(args.id, args.revision) | _pending(caller, editor.definitions, args.id)


@operation(Validate)
def validate_agent(caller: Caller, args: Validate) -> dict[str, Any]:
    """Check an agent's file or a draft, and change nothing. Issues would block a save."""
    editor = _editor(caller)
    if args.definition is not None and args.yaml is None:
        named = args.id or derived_id(args.definition.get("name", ""))
        draft = args.definition | {"id": args.definition.get("id") or named}
        return editor.check(_draft_path(args.id), draft).as_json()
    if args.yaml is not None and args.definition is None:
        return editor.check(_draft_path(args.id), args.yaml.encode()).as_json()
    if args.id is None or args.yaml is not None:
        raise SfgError("Give `definition` or `yaml` for a draft, or `id` alone for an agent.")
    return editor.check_file(args.id).as_json()


@operation(Named)
def list_agent_revisions(caller: Caller, args: Named) -> dict[str, Any]:
    """List an agent's revisions, oldest first, with who made each and which keys it changed."""
    return definition_views.history(_editor(caller).definitions, args.id)


@operation(Create)
def create_agent(caller: Caller, args: Create) -> dict[str, Any]:
    """Propose a new agent, on a branch for a person to merge. It starts disabled. Without an `id`
    it gets one from its `name`."""
    editor = _editor(caller)
    edit = editor.create(args.definition)
    if not _is_author(caller):
        _refuse_escalation(caller, edit)
    return _propose(caller, editor, edit)


@operation(Save)
def save_agent(caller: Caller, args: Save) -> dict[str, Any]:
    """Propose a whole new definition for an agent, on a branch for a person to merge. Keys that
    are left out return to their defaults, but for `enabled`, which a save cannot set."""
    editor = _editor_of(caller, args.id)
    editor.check_base(args.id, args.base_revision)
    edit, live = editor.save(args.id, args.definition), editor.definitions.live
    if not _is_author(caller):
        _refuse_escalation(caller, edit)
    elif edit.agent and edit.agent.enabled and excess(edit.agent, live(args.id).agent):
        edit = editor.save(args.id, args.definition, disable=True)
    return _propose(caller, editor, edit)


@operation(Named)
def enable_agent(caller: Caller, args: Named) -> dict[str, Any]:
    """Propose to enable an agent, on a branch for a person to merge."""
    editor = _editor_of(caller, args.id)
    edit = editor.switch(args.id, True)
    _refuse_escalation(caller, edit)
    return _propose(caller, editor, edit)


@operation(Named)
def disable_agent(caller: Caller, args: Named) -> dict[str, Any]:
    """Propose to disable an agent, on a branch for a person to merge. Until then it runs."""
    editor = _editor_of(caller, args.id)
    return _propose(caller, editor, editor.switch(args.id, False))


@operation(Restore)
def restore_agent_revision(caller: Caller, args: Restore) -> dict[str, Any]:
    """Propose to bring back an earlier revision of an agent, on a branch for a person to merge.
    It stays as enabled as it is."""
    editor = _editor_of(caller, args.id)
    editor.check_base(args.id, args.base_revision)
    edit = editor.restore(editor.definitions.revision(args.id, args.revision))
    _refuse_escalation(caller, edit)
    return _propose(caller, editor, edit)


@operation(Named)
def archive_agent(caller: Caller, args: Named) -> dict[str, Any]:
    """Propose to delete an agent's file, on a branch for a person to merge. Its history stays."""
    editor = _editor_of(caller, args.id)
    return _propose(caller, editor, editor.archive(args.id))


def _draft_path(agent_id: str | None) -> str:
    return path_of(agent_id) if agent_id and ID.fullmatch(agent_id) else "draft"


def _editor(caller: Caller) -> Editor:
    return Editor(Definitions(caller.store.repo, proposals.seen_by(caller)))


def _watched(caller: Caller) -> Definitions:
    return Definitions(caller.store.repo, caller.store.watched_tip())


def _pending(caller: Caller, seen: Definitions, agent_id: str) -> dict[str, bool]:
    return {"proposed": _has_changed(agent_id, seen, _watched(caller))}


def _has_changed(agent_id: str, side: Definitions, other: Definitions) -> bool:
    """Whether the two differ in its file, by a change on that side since they parted."""
    if (blob := side.blob_of(agent_id)) == other.blob_of(agent_id):
        return False
    fork = side.repo.git.text("merge-base", side.tip, other.tip, ok=(0, 1)) or other.tip
    return blob != Definitions(side.repo, fork).blob_of(agent_id)


def _editor_of(caller: Caller, agent_id: str) -> Editor:
    _refuse_itself(caller, agent_id)
    return _editor(caller)


def _refuse_itself(caller: Caller, agent_id: str) -> None:
    if any(agent.id == agent_id for agent in _behind(caller)):
        message = "An agent cannot change itself, nor have another do it. Ask a person to."
        raise AgentError(Code.ESCALATION, message)


def _behind(caller: Caller) -> Iterator[Agent]:
    """The calling agent, and each that it is working for. It is held to the rights of all."""
    sessions, session = Sessions(caller.store), caller.session
    yield from filter(None, [caller.agent])
    for _ in range(session.depth if session else 0):
        stored = sessions.load(str(session and session.parent))
        session = stored.state.session
        yield sessions.pinned(stored)


def _is_author(caller: Caller) -> bool:
    """The built-in one, as a person talks to it. It may propose rights that it lacks, because
    the agent that gets them is disabled until a person has merged and enabled it."""
    if (session := caller.session) is None or session.parent is not None:
        return False
    return session.agent == agent_builtins.AUTHOR and session.revision == 0


def _refuse_escalation(caller: Caller, edit: Edit) -> None:
    beyond = (excess(edit.agent, holder) for holder in _behind(caller) if edit.agent)
    if more := next(filter(None, beyond), None):
        raise AgentError(
            Code.ESCALATION,
            f"An agent cannot hand out more than it holds, and `{edit.id}` would have: "
            f"{listing(more)}. Leave that out, or ask a person.",
        )


def _propose(caller: Caller, editor: Editor, edit: Edit) -> dict[str, Any]:
    _refuse_itself(caller, edit.id)  # Once archived, it could create itself.
    repo, seen = caller.store.repo, editor.definitions
    source = "author" if _is_author(caller) else "api"
    made = proposals.propose(caller, {edit.path: edit.content}, edit.message(source), seen.tip)
    after = Definitions(repo, made["commit"]).get(edit.id)
    return made | {
        "id": edit.id,
        "revision": after.live and after.live.number,
        "enabled": bool(after.live and after.live.agent.enabled),
        "warnings": [finding.as_json() for finding in edit.warnings],
    }
