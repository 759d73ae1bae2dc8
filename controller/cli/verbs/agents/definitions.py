"""`sfg agents list`, `validate`, `show` and `history`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sfg.catalog import names
from sfg.catalog.agent import id_at
from sfg.catalog.agent_checks import agent_files, check_agent
from sfg.catalog.agent_rules import SYNTAX
from sfg.catalog.catalog import Catalog
from sfg.catalog.document import parse
from sfg.catalog.errors import SfgError
from sfg.catalog.findings import At, Finding, Report
from sfg.catalog.text import count, one_line, printable, suggestion
from sfg.catalog.tree import UnreadableError, check_size
from sfg.catalog.validation import Validation, warn_if_misplaced
from sfg.controller.agents.editing import Editor
from sfg.controller.cli.findings import conclude
from sfg.controller.cli.terminal import paint, say, say_json, table, warn
from sfg.controller.cli.verbs.agents.edits import edited_agents
from sfg.controller.engine.machine.personal import THIS_MACHINE
from sfg.gitstore import definition_views
from sfg.gitstore.definitions import SHALLOW, Definition, Definitions
from sfg.gitstore.store import Store
from sfg.gitstore.trees import WorkingTree

_COLOURS = {"enabled": "green", "invalid": "red", "pending": "yellow"}


def _watched(store: Store) -> Definitions:
    return Definitions(store.repo, store.watched_tip())


def _state(agent: dict[str, Any]) -> str:
    if agent["revision"] is None:
        return "archived" if agent["archived"] else "invalid" if agent["issues"] else "pending"
    return "enabled" if agent["enabled"] else "disabled"


def listing(store: Store, *, as_json: bool) -> None:
    watched = _watched(store)
    here, edited = Definitions(store.repo, store.repo.head()), edited_agents(store.repo)
    known = watched.ids()
    agents: list[dict[str, Any]] = []
    for name in sorted({*known, *here.ids(), *edited}):
        absent = Definition(name, edited.get(name), None, False, [])
        agents.append(
            definition_views.summary(watched.get(name) if name in known else absent)
            | {
                "uncommitted": name in edited,
                "differs_here": here.blob_of(name) != watched.blob_of(name),
            }
        )
    if as_json:
        say_json({"agents": agents})
        return
    rows = [["AGENT", "STATE", "REVISION", "NAME"]]
    for agent in agents:
        state = _state(agent)
        number = "built in" if agent["builtin"] else str(agent["revision"] or "")
        name = one_line(agent["name"] or "")
        rows.append([one_line(agent["id"]), paint(state, _COLOURS.get(state)), number, name])
    notes = [paint(one_line(note, 400), "yellow") for agent in agents for note in _notes(agent)]
    say(*table(rows), *([""] * bool(notes)), *notes)


def _notes(agent: dict[str, Any]) -> Iterator[str]:
    name = agent["id"]
    if issues := agent["issues"]:
        stays = f", so revision {agent['revision']} stays live" if agent["revision"] else ""
        found = f"{agent['path']} has {count(len(issues), 'issue')}{stays}"
        yield f"{found}. See `sfg agents show {name}`."
    if agent["uncommitted"]:
        yield f"{name} has changes here that count only once they are committed."
    if agent["differs_here"]:
        yield f"{name} is different here from the watched branch. Push, pull or merge."


def show(store: Store, agent_id: str, number: int | None, *, as_json: bool) -> None:
    watched = _watched(store)
    agent = Editor(watched).describe(agent_id, number)
    if as_json:
        say_json(agent)
        return
    place = "built in" if agent["builtin"] else agent["path"]
    live = f"revision {agent['revision']}" if agent["revision"] else None
    say(paint(one_line(", ".join(filter(None, (agent_id, _state(agent), live, place)))), "bold"))
    for found in (*agent["issues"], *agent["warnings"]):
        say(one_line(str(Finding(*(found.get(field) for field in Finding._fields))), 600))
    if (shown := agent["shown_revision"]) is None:
        return
    say(f"Grants: {printable(', '.join(agent['grants'])) or 'none'}", "")
    if shown != agent["revision"] or agent["issues"]:
        say(paint(f"# Revision {shown}", "dim"))
    text = watched.text_of(watched.revision(agent_id, shown))
    say(printable(text.decode("utf-8-sig", errors="replace")).rstrip("\n"))


def history(store: Store, agent_id: str, *, as_json: bool) -> None:
    found = definition_views.history(_watched(store), agent_id)
    if as_json:
        say_json(found)
        return
    rows = [["REVISION", "COMMIT", "WHEN", "SOURCE", "AUTHOR", "CHANGED", "SUBJECT"]]
    rows += [
        [
            f"{revision['revision']}{' live' * revision['live']}",
            (revision["commit"] or "")[:10],
            f"{revision['at'].astimezone():%Y-%m-%d %H:%M}" if revision["at"] else "",
            revision["source"],
            one_line((revision["author"] or "").partition(" <")[0], 30),
            one_line(", ".join(revision["changed"]), 40),
            revision["subject"],
        ]
        for revision in reversed(found["revisions"])
    ]
    say(*table(rows) if found["revisions"] else ["It has never been valid, so it has no revision."])
    if found["shallow"]:
        warn(SHALLOW)


def validate(store: Store, typed: list[str], *, as_json: bool) -> None:
    checkout = store.repo.needs_checkout()
    catalog, report = Catalog(WorkingTree(store.repo), THIS_MACHINE), Report()
    placed = [checkout / path for path in catalog.paths if id_at(path)]
    files = [file for text in typed for file in _meant(text, catalog, checkout)]
    checked = []
    for file in dict.fromkeys(files if typed else placed):
        is_inside = file.is_relative_to(checkout)
        checked.append(path := str(file.relative_to(checkout) if is_inside else file))
        try:
            check_size(file.stat().st_size)
            root = parse(path, file.read_bytes(), report, SYNTAX)
        except (UnreadableError, OSError) as error:
            report.error(At(path), SYNTAX, getattr(error, "strerror", None) or str(error))
            continue
        if root:
            check_agent(catalog, root, report)
        if is_inside:
            warn_if_misplaced(path, report)
    conclude(Validation(checked, report.findings), "file", as_json=as_json)


def _meant(typed: str, catalog: Catalog, checkout: Path) -> list[Path]:
    path, known = Path(typed), agent_files(catalog)
    if path.is_file():
        return [path.parent.resolve() / path.name]
    if typed in known:
        return [checkout / known[typed]]
    if not path.is_dir():
        raise SfgError(f"{typed} is no file, folder or agent.{suggestion(typed, known)}")
    inside = path.resolve().rglob("*")
    return sorted(file for file in inside if names.kind_of(file.name) == "agent")
