"""Agents and their revisions as JSON values, the same for the CLI and for sfg's own tools."""

from typing import Any

from sfg.gitstore.definitions import Definition, Definitions, Revision


def summary(found: Definition) -> dict[str, Any]:
    live = found.live
    agent = live.agent if live else None
    return {
        "id": found.id,
        "name": agent and agent.name,
        "description": agent and agent.description,
        "enabled": bool(agent and agent.enabled),
        "archived": found.archived,
        "builtin": bool(live and live.commit is None),
        "path": found.path,
        "revision": live and live.number,
        "commit": live and live.commit,
        "issues": [finding.as_json() for finding in found.findings],
    }


def history(definitions: Definitions, agent_id: str) -> dict[str, Any]:
    live = definitions.get(agent_id).live
    revisions = definitions.history(agent_id)
    return {
        "id": agent_id,
        "shallow": definitions.repo.is_shallow,
        "revisions": [
            {
                "revision": revision.number,
                "live": bool(live and live.number == revision.number),
                "commit": revision.commit,
                "author": revision.author,
                "at": revision.at,
                "source": revision.source,
                "subject": revision.subject,
                "enabled": revision.agent.enabled,
                "changed": _changed(before, revision),
            }
            for before, revision in zip([None, *revisions], revisions, strict=False)
        ],
    }


def _changed(before: Revision | None, after: Revision) -> list[str]:
    """The keys at the top of the file."""
    if before is None:
        return []
    old = before.agent.meaning
    return [key for key, value in after.agent.meaning.items() if value != old[key]]
