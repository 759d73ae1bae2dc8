"""What a session's worker is given: its instructions, its model, its tools and its servers."""

import contextlib
import hashlib
import time
from pathlib import Path

import msgspec

from sfg.catalog import briefs, grants
from sfg.catalog.agent import Agent
from sfg.catalog.reasons import Reason
from sfg.controller.agents import settings, wire
from sfg.controller.agents.caller import Registry
from sfg.controller.engine.admission import programs
from sfg.controller.engine.attempts.host import AttemptError, Job
from sfg.controller.engine.machine import personal
from sfg.controller.engine.machine.home import repository_home
from sfg.controller.hosts import equipment
from sfg.controller.tools.toolbox import Offer
from sfg.gitstore.sessions.records import Session

_NOTES_CHARACTERS = 20_000
_LISTING_SECONDS = 86_400
_MESSAGE = {
    "type": "object",
    "required": ["message"],
    "properties": {"message": {"type": "string", "description": "All that it needs to know."}},
}


def briefing_for(
    job: Job, root: Path, session: Session, agent: Agent, registry: Registry
) -> wire.Briefing:
    """Its MCP servers start in `root`."""
    host, manifest = session.backend, job.manifest
    if lack := programs.missing_client(host, manifest):
        raise AttemptError(Reason.MISSING_HOST, lack)
    endpoint = equipment.endpoint(session.model, host, manifest)
    (home := job.scratch / "host").mkdir()
    return wire.Briefing(
        host=host,
        command=programs.client_of(host, manifest),
        env=equipment.client_environment(host, manifest, endpoint),
        endpoint=endpoint,
        thinking=agent.model.thinking,
        instructions=_instructions(job, session, agent),
        stage=job.stage.written(),
        builtin=agent.builtin_tools,
        servers={
            name: _attached(job, root, name, tools) for name, tools in agent.tools.mcp.items()
        },
        others=_others(agent, registry),
        run_folder=str(job.shelf.run_folder),
        home=str(home),
        library=str(job.library),
    )


def _instructions(job: Job, session: Session, agent: Agent) -> str:
    parts = [agent.instructions.strip()]
    if agent.project_context and (notes := briefs.project_notes(job.catalog)):
        parts.append(f"# The project's notes, from {notes[0]}\n\n{notes[1][:_NOTES_CHARACTERS]}")
    for name in agent.tools.skills:
        text = equipment.skill(job, name)
        parts.append(f"# The skill {name}\n\nIts files are in {job.library / name}.\n\n{text}")
    facts = [f"Agent id: {agent.id}"]
    if agent.builtin_tools:
        facts.append("Paths are from the project's root. You see its committed files.")
    if not all(map(grants.only_reads, agent.builtin_tools)):
        facts.append(f"What you change goes on the branch {session.branch}, for a person to merge.")
    return "\n\n".join([*parts, "\n".join(facts)])


def _others(agent: Agent, registry: Registry) -> dict[str, Offer]:
    # Under Stageflow's names, which the instructions of its agents use.
    own = registry.offers(agent.operations) if agent.operations else []
    offers = {grants.own_grant(o.name): o._replace(name=f"stageflow_{o.name}") for o in own}
    for name in agent.sub_agents:
        told = f"Ask the agent `{name}`, and get its reply. Each call starts a new conversation."
        offers[grants.sub_agent_grant(name)] = Offer(f"agent_{name}", told, _MESSAGE)
    return offers


def _attached(job: Job, root: Path, name: str, granted: tuple[str, ...]) -> wire.Attached:
    values = job.env | settings.for_servers() | personal.load().secrets
    fix = "Store it with `sfg secrets set`, or set it and list it in SFG_MCP_ENV_ALLOW."
    server = equipment.server(job, name, root, values, fix)
    cwd = (root / (server.cwd or ".")).resolve()
    known = None
    with contextlib.suppress(OSError, msgspec.MsgspecError):
        if time.time() - (file := _listing(job, name)).stat().st_mtime < _LISTING_SECONDS:
            known = msgspec.json.decode(file.read_bytes(), type=list[Offer])
    return wire.Attached(config=server.written() | {"cwd": str(cwd)}, granted=granted, known=known)


def _listing(job: Job, server: str) -> Path:
    """Where a server's list of tools is cached, for as long as its code and settings stand."""
    home, own = repository_home(job.repo), personal.load().servers.get(server)
    key = hashlib.sha256(f"{server} {job.catalog_commit} {own!r}".encode()).hexdigest()[:16]
    return home.with_name(f"{home.name}-mcp-{key}.json")


def keep_listing(job: Job, listed: wire.Listed) -> None:
    file = _listing(job, listed.server)
    with contextlib.suppress(OSError):
        for old in file.parent.glob("*-mcp-*.json"):
            if time.time() - old.stat().st_mtime > _LISTING_SECONDS:
                old.unlink()
        file.write_bytes(msgspec.json.encode(listed.offers))
