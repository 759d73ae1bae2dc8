"""`hosts` and `doctor`: what can run here, and what stands in the way."""

from pathlib import Path

import typer

from sfg.catalog.catalog import Catalog
from sfg.catalog.errors import SfgError
from sfg.catalog.hosts import PROFILES, STAGECRAFT_NAMES, Profile, plugins
from sfg.catalog.manifest import Manifest
from sfg.catalog.text import count, one_line
from sfg.controller.cli.terminal import paint, say, say_json, table
from sfg.controller.engine.admission import programs
from sfg.controller.engine.machine import personal
from sfg.controller.operations import health
from sfg.gitstore.repository import Repository
from sfg.gitstore.trees import CommitTree, WorkingTree

_LEGEND = (
    "WRITES    where `writes` first holds. The audit and the secret scan follow on every host.",
    "OFFLINE   what holds `network: false`. TOOLS: takes `ask_operator` and MCP servers.",
    "USAGE     how often it says what it used, and so how closely a budget holds.",
)
_MARKS = {"ok": ("✓", "green"), "note": ("!", "yellow"), "miss": ("✗", "red")}


def _catalog() -> tuple[Repository, Catalog]:
    repo = Repository(Path.cwd())
    tree = WorkingTree(repo) if repo.checkout else CommitTree(repo, repo.head())
    return repo, Catalog(tree, personal.THIS_MACHINE)


def hosts(*, as_json: bool) -> None:
    try:
        manifest = _catalog()[1].manifest
    except SfgError:
        manifest = Manifest()  # The table is of use outside a repository too.
    rows = [
        _row(name, manifest) for name in dict.fromkeys([*PROFILES, *plugins(), *manifest.hosts])
    ]
    if as_json:
        say_json({"hosts": rows})
        return
    titles = ("HOST", "READY", "WRITES", "OFFLINE", "TOOLS", "USAGE", "RESUMES FROM", "LOGIN")
    lines = [[*(paint(title, "bold") for title in titles), "MODELS"]]
    for row in rows:
        enforces = row["enforces"]
        assert isinstance(enforces, dict)
        cells = (
            *(row["name"], row["installed"], enforces["writes"], enforces["network"]),
            *(row[key] for key in ("tools", "usage", "resumes_from", "login", "models")),
        )
        lines.append([_cell(cell) for cell in cells])
    say(*table(lines), "", *(paint(line, "dim") for line in _LEGEND))


def _cell(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(value) or "-"
    return "yes" if value is True else one_line(str(value or "-"))


def _row(name: str, manifest: Manifest) -> dict[str, object]:
    try:
        profile, lack = manifest.profile(name), programs.missing_client(name, manifest)
    except SfgError as error:
        profile, lack = PROFILES.get(name) or Profile(), str(error)
    return {
        "name": name,
        "aliases": [alias for alias, host in STAGECRAFT_NAMES.items() if host == name],
        "installed": lack is None,
        "problem": lack,
        "models": ["any"] if profile.apis is None else list(profile.apis),
        "enforces": {"writes": profile.writes, "secrets": "audit", "network": profile.offline},
        "tools": profile.takes_tools,
        "usage": profile.usage,
        "resumes_from": profile.resumes_from,
        "login": profile.login is not None,
    }


def doctor(*, as_json: bool) -> None:
    checks = list(dict.fromkeys(health.checks(_catalog)))
    misses = sum(check.state == "miss" for check in checks)
    if as_json:
        say_json({"ok": not misses, "checks": [check._asdict() for check in checks]})
    else:
        width = max(len(check.subject) for check in checks)
        for subject, state, message in checks:
            say(f"{paint(*_MARKS[state])} {one_line(subject):{width}}  {one_line(message, 600)}")
        say("", f"{count(misses, 'thing')} to put right." if misses else "Ready.")
    if misses:
        raise typer.Exit(1)
