"""Which connections.yaml counts on this machine, and the secrets that it names."""

import os
from contextlib import suppress
from pathlib import Path

from sfg.catalog import connections
from sfg.catalog.connections import ConnectionsFile
from sfg.catalog.errors import SfgError
from sfg.catalog.findings import Report
from sfg.catalog.tree import check_size
from sfg.controller.engine.machine import personal
from sfg.controller.engine.machine.home import state_root
from sfg.gitstore.store import Store
from sfg.gitstore.trees import CommitTree


def load(store: Store) -> ConnectionsFile:
    """The one that SFG_CONNECTIONS_FILE names, else the watched commit's, else $SFG_HOME's."""
    report, found = Report(), None
    if named := os.environ.get("SFG_CONNECTIONS_FILE"):
        found = connections.read_connections(named, _read(Path(named), named), report)
    elif tip := store.watched_tip_if_any():
        found = connections.in_project(CommitTree(store.repo, tip), report)
    if not (found or report.errors) and (own := state_root() / connections.PATH).exists():
        found = connections.read_connections(str(own), _read(own, str(own)), report)
    if report.errors:
        raise SfgError(str(report.errors[0]))
    return found or ConnectionsFile()


def _read(file: Path, shown: str) -> bytes:
    try:
        check_size(file.expanduser().stat().st_size)
        return file.expanduser().read_bytes()
    except OSError as error:
        raise SfgError(f"{shown} cannot be read: {error.strerror}.") from None


def secret(reference: str) -> str:
    source, _, name = reference.partition(":")
    values = personal.load().secrets if source == "store" else personal.variables()
    value = values.get(name, "")
    if not value and source == "env" and (file := values.get(f"{name}_FILE")):
        shown = f"The file that {name}_FILE names"
        value = _read(Path(file), shown).decode("utf-8-sig", errors="replace")
    if not (value := value.strip()):
        raise SfgError(f"The secret {name} is not set. Store it: sfg secrets set {name}")
    if not (value.isascii() and value.isprintable()) or " " in value:
        raise SfgError(f"The secret {name} has a space or a stray character in it. Set it again.")
    return value


def every_secret(store: Store) -> list[str]:
    """Those that can be had, for redacting."""
    found = []
    with suppress(SfgError):
        file = load(store)
        named = [each.secrets for each in file.connections]
        for secrets in [*named, *(each.secrets for each in file.credentials)]:
            for key in secrets.keys() - {"projectId"}:
                with suppress(SfgError):
                    found.append(secret(secrets[key]))
    return found
