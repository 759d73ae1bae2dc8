"""Signing a request, an order or a decision, posting it to the inbox, and saying so."""

from pathlib import Path

from sfg.catalog.errors import SfgError
from sfg.catalog.text import printable
from sfg.controller.cli import signing
from sfg.controller.cli.terminal import say, say_json, warn
from sfg.controller.operations import inbox
from sfg.gitstore import decisions
from sfg.gitstore.inbox_records import DecisionEntry, InboxEntry
from sfg.gitstore.records import Home
from sfg.gitstore.store import Store


def post(
    store: Store,
    entry: InboxEntry,
    code: list[str] | None = None,
    home: Home = "local",
    key: Path | None = None,
) -> str:
    home = inbox.inbox_for(store, entry, home)
    if (entry := signing.as_needed(store, entry, home, key)).signature:
        warn(f"Signed as {inbox.sender(store, entry, home).author}.")
    return inbox.post(store, entry, warn, code or (), home)


def write_file(store: Store, entry: DecisionEntry, key: Path | None, *, as_json: bool) -> None:
    """The decision as a file, to be reviewed and committed like any other change."""
    entry = signing.as_needed(store, entry, None, key)
    path, content = decisions.as_file(
        store.layout, entry, inbox.sender(store, entry, "local").author
    )
    file = store.repo.needs_checkout() / path
    if file.exists():
        raise SfgError(f"{path} is there already. Edit it, or delete it first.")
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("x", encoding="utf-8") as stream:
        stream.write(content)
    if as_json:
        say_json({"id": entry.run, "written": path})
    else:
        say(printable(f"Wrote {path}. It counts once it is committed on the watched branch."))


def report(store: Store, run_id: str, subject: str, *, as_json: bool) -> None:
    """Say what will act on the entry."""
    held = inbox.is_held(store, run_id)
    if as_json:
        say_json({"id": run_id, "recorded": subject, "held": held})
    else:
        say(printable(inbox.outlook(subject, held=held)))
