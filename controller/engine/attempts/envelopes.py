"""Judging what a stage hands in. Every host's envelopes pass through here."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from sfg.catalog import limits
from sfg.catalog.plan import Stage
from sfg.catalog.text import listing, one_line, suggestion
from sfg.catalog.tree import resolve
from sfg.gitstore.files import files_in
from sfg.gitstore.records import Envelope, Exchange
from sfg.reconcilers.contract import breach, missed_at_emit

# Stageflow's agents may send these. They have no effect there either.
_IGNORED = ("stage_id", "fork_choice")


class RefusedEnvelopeError(Exception):
    """Says what to correct, in words fit for the agent or for the author of the command."""


class Shelf(Struct, frozen=True):
    """Where an attempt's artifacts are."""

    run_folder: Path
    """Has those of earlier stages."""
    prefix: str
    """What the paths of its own start with, in an envelope."""
    own: Path


def parse_fields(content: bytes) -> dict[str, Any]:
    check_size(len(content))
    try:
        return msgspec.json.decode(content.decode("utf-8-sig"), type=dict[str, Any])
    except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
        raise RefusedEnvelopeError(f"It is not a JSON object in UTF-8: {error}.") from None


def check_size(size: int) -> None:
    if size > limits.ENVELOPE_BYTES:
        raise RefusedEnvelopeError(
            f"It is over the limit of {limits.size(limits.ENVELOPE_BYTES)} for an envelope. "
            "Put bulky content in an artifact."
        )


def accept(
    fields: dict[str, Any], stage: Stage, shelf: Shelf, exchanges: Sequence[Exchange] = ()
) -> Envelope:
    """The envelope, with its artifacts as paths from the run's folder."""
    given = {key: value for key, value in fields.items() if value is not None}
    _check_shape(given)
    if given.get("status") == "success" and "payload" not in given:
        raise RefusedEnvelopeError("A success needs a `payload`, even if it is {}.")
    try:
        envelope = msgspec.convert({"artifacts": (), "payload": {}} | given, Envelope)
    except msgspec.ValidationError as error:
        raise RefusedEnvelopeError(f"{error}.") from None
    paths = [artifact_path(name, shelf) for name in envelope.artifacts]
    envelope = msgspec.structs.replace(envelope, artifacts=tuple(dict.fromkeys(paths)))
    if problem := breach(stage, envelope) or missed_at_emit(stage, envelope, exchanges):
        raise RefusedEnvelopeError(problem)
    return envelope


def _check_shape(given: dict[str, Any]) -> None:
    known = Envelope.__struct_fields__
    for key in given:
        if key not in known and key not in _IGNORED:
            hint = suggestion(key, known) or " Data of your own goes in `payload`."
            raise RefusedEnvelopeError(f"An envelope has no field `{key}`.{hint}")
    level: list[object] = [given]
    for _ in range(limits.NESTING):
        holders = (
            v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list)
        )
        level = [item for holder in holders for item in holder]
    if level:
        raise RefusedEnvelopeError(f"It is nested deeper than the limit of {limits.NESTING}.")
    try:
        check_size(len(msgspec.json.encode(given)))
    except UnicodeEncodeError as error:
        raise RefusedEnvelopeError(f"The name {one_line(error.object)} is not UTF-8.") from None


def artifact_path(name: str, shelf: Shelf) -> str:
    """The path from the run's folder of an artifact that a stage names, however it names it."""
    name = name.removeprefix(f"{shelf.own}/").removeprefix(f"{shelf.run_folder}/")
    for folder, prefix in ((shelf.own, f"{shelf.prefix}/"), (shelf.run_folder, "")):
        path = resolve(name.removeprefix(prefix))
        if path and (file := folder / path).is_file() and file.resolve() == file:
            return prefix + path
    own = listing(files_in(shelf.own)) or "none"
    raise RefusedEnvelopeError(
        f"There is no artifact `{name}`. This attempt has written: {own}. "
        "Changes to the project are not artifacts, and need no listing."
    )
