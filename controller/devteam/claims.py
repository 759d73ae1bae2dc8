"""The checks on an agent's word. Each gives what is wrong, for the repair that follows."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from sfg.catalog.text import listing
from sfg.catalog.tree import resolve
from sfg.controller.devteam import documents
from sfg.controller.devteam.diff import Checkout
from sfg.controller.devteam.given import Given, own_artifact, read_text
from sfg.controller.devteam.pre_review import untidy
from sfg.controller.devteam.shell import MissingProgramError, Shell
from sfg.gitstore.records import Envelope


class Claim(NamedTuple):
    given: Given
    payload: dict[str, Any]

    @classmethod
    def handed_in(cls, given: Given) -> "Claim":
        content = Path(os.environ["SFG_ENVELOPE"]).read_bytes()
        return cls(given, msgspec.json.decode(content, type=Envelope).payload)

    @property
    def advances(self) -> bool:
        """Only good news needs checking."""
        return self.payload.get("status") in ("PASS", "WARN")


def brief(claim: Claim, _: Shell) -> Iterator[str]:
    if not (text := read_text(own_artifact("brief.md"))):
        if claim.payload.get("scope_changed"):
            yield "The scope has changed, so write the whole of brief.md again."
        return
    found = documents.criteria(text)
    if not found:
        yield "Under Acceptance Criteria, start a line with AC-1, the next with AC-2, and so on."
    elif twice := documents.repeated(found):
        yield f"Two criteria are numbered {listing(twice)}."
    elif (said := claim.payload.get("acceptance_criteria_count", len(found))) != len(found):
        yield f"`acceptance_criteria_count` is {said}, and the brief has {listing(found, 50)}."


def spec(claim: Claim, _: Shell) -> Iterator[str]:
    found = list(documents.scenarios(read_text(own_artifact("spec.feature"))))
    tags = [tag for _, own in found for tag in own]
    for title in (title for title, own in found if len(own) != 1):
        yield f"The scenario `{title}` needs exactly one tag such as @AC-1, on the line above it."
    if twice := documents.repeated(tags):
        yield f"There is more than one scenario for {listing(twice)}. Use a Scenario Outline."
    yield from documents.gaps(documents.criteria(claim.given.brief), tags, "scenario")


def build(claim: Claim, shell: Shell) -> Iterator[str]:
    given, payload = claim
    is_repair = given.recovery or (given.feedback_loop and given.attempt > 1)
    if is_repair and not payload.get("this_attempt_differs_by", "").strip():
        yield "This is a repair. Say in `this_attempt_differs_by` what you did differently."
    for field, command in (
        ("lint_passed", given.command("lint")),
        ("tests_passed", given.command("test")),
    ):
        if command and not payload[field] and payload["status"] == "PASS":
            yield f"A PASS needs `{field}`. Mend it, or give a WARN that says what it waits for."
        elif command and payload[field]:
            yield from _disproved(shell, command, f"`{field}` is true")


def qa(claim: Claim, shell: Shell) -> Iterator[str]:
    given, payload = claim
    yield from _still_green(claim, shell)
    if not (wanted := documents.criteria(given.brief)):
        return
    rows = payload["criterion_to_test"]
    mapped = [name for row in rows for name in documents.mentioned(row["criterion"])]
    yield from documents.gaps(wanted, mapped, "test")
    for row in rows:
        # A runner's id, such as `TestCart::test_total[empty]`, ends in what the file calls it.
        name, path = row["test"].rpartition("::")[2].partition("[")[0].strip(), resolve(row["file"])
        if not (path and given.settings.is_test(path)):
            yield f"{row['file']} is not under `test_paths`, so it holds no test."
        elif not (name and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", read_text(Path(path)))):
            yield f"{row['file']} has no test `{row['test']}`."
    reported = documents.mentioned(read_text(own_artifact("test-report.md")))
    if silent := [name for name in wanted if name not in reported]:
        yield f"test-report.md says nothing of {listing(silent, 50)}."


def methods(claim: Claim, shell: Shell) -> Iterator[str]:
    for row in claim.payload["methods_attempted"]:
        try:
            yield from _disproved(shell, row["command"], f"The {row['method']} check should hold")
        except MissingProgramError:
            yield f"`{row['command']}` needs a program that is not here, so it was never run."
    yield from _still_green(claim, shell)


def _still_green(claim: Claim, shell: Shell) -> Iterator[str]:
    """For a stage that adds tests after the pre-review."""
    given, checkout = claim.given, Checkout(os.environ["SFG_SNAPSHOT"])
    reviewed = given.payload("pre-review").get("commit", given.commit)
    if lost := sorted({*checkout.deleted(reviewed)} & {*checkout.deleted(given.base)}):
        yield f"Put {listing(lost, 50)} back. If a test must go, give a blocker that says why."
    yield from (b.text for b in untidy(given, checkout, checkout.changes(reviewed)))
    for command in filter(None, (given.command("lint"), given.command("test"))):
        yield from _disproved(shell, command, f"The gate is a {claim.payload['status']}")


def _disproved(shell: Shell, command: str, said: str) -> Iterator[str]:
    if code := shell.run(command).code:
        yield f"{said}, and `{command}` exits with {code}."
