"""The `after` checks. The controller runs them itself, on the snapshot that has just been taken."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from sfg.catalog import limits, outline
from sfg.catalog.checks import Check
from sfg.catalog.payloads import mismatches
from sfg.catalog.text import listing, one_line
from sfg.controller.engine.attempts.host import Job, deadline_in
from sfg.controller.engine.attempts.output import Excerpt
from sfg.controller.engine.attempts.processes import NOT_FOUND, DeadlineError, describe_exit
from sfg.gitstore.conflicts import still_marked
from sfg.gitstore.files import files_in
from sfg.gitstore.records import CheckResult, Envelope, Verification
from sfg.gitstore.redaction import Redactor
from sfg.gitstore.worktree import Worktree

MARKERS = "conflict-markers"


@dataclass(frozen=True)
class Checker:
    job: Job
    worktree: Worktree
    snapshot: str
    envelope: Envelope
    redactor: Redactor

    def verify(self) -> Verification | None:
        """Every check, in order, whatever the earlier ones found. None if there are none."""
        results = [self._markers()] if self.job.start.given.conflicts else []
        for check in self.job.stage.verify:
            if "after" in check.phases:
                results.append(
                    self._command(check) if check.type == "command" else self._look(check)
                )
                self.job.log.line(
                    f"[sfg] Check {check.id} {results[-1].state}: {results[-1].message}"
                )
        if not results:
            return None
        states = {result.state for result in results}
        worst: Literal["error", "failed", "passed"]
        worst = "error" if "error" in states else "failed" if "failed" in states else "passed"
        return Verification(state=worst, checks=tuple(results))

    def _markers(self) -> CheckResult:
        given, objects = self.job.start.given, self.worktree.objects
        marked = still_marked(
            objects, self.snapshot, given.conflicts, objects.parents(given.commit)
        )
        return self._result(
            MARKERS, "merge", f"Conflict markers remain in {listing(marked)}." if marked else None
        )

    def _look(self, check: Check) -> CheckResult:
        looks: dict[str, Callable[[Check], str | None]] = {
            "artifact": self._artifact,
            "checklist": self._checklist,
            "checkout_changes": self._changes,
            "gate": self._gate,
            "payload_schema": self._payload,
        }
        return self._result(check.id, check.type, looks[check.type](check))

    def _result(self, name: str, kind: str, miss: str | None) -> CheckResult:
        message = self.redactor.text(miss or "As required.")
        return CheckResult(
            id=name, type=kind, state="failed" if miss else "passed", message=message
        )

    def _artifact(self, check: Check) -> str | None:
        own = self.job.shelf.own
        found = [
            p
            for p in files_in(own)
            if p == check.artifact or (not check.path and p.endswith(f"/{check.basename}"))
        ]
        if not found:
            return f"This attempt wrote no artifact {check.artifact}."
        if check.nonempty and not (own / found[0]).read_bytes().strip():
            return f"The artifact {check.artifact} is empty."
        if check.template:
            report = (own / found[0]).read_text("utf-8-sig", errors="replace")
            if lacking := outline.unfilled(self.job.template(check.template), report):
                headings = listing(lacking, 20)
                return f"{check.artifact} needs a heading, and text under it, for: {headings}."
        return None

    def _checklist(self, check: Check) -> str | None:
        attested = [a for a in self.envelope.checklist_attestations if a.check_id == check.id]
        return _difference(
            set(check.items),
            {item for a in attested for item in a.items},
            "Not attested",
            "Not on the list",
        )

    def _changes(self, check: Check) -> str | None:
        changed = set(self.worktree.changed(self.job.start.given.commit, self.snapshot))
        if not changed:
            return "The stage changed no file."
        listed = {
            p.removeprefix("./")
            for field in check.path_fields
            for p in self.envelope.payload[field]
        }
        return (
            _difference(changed, listed, "Changed and not listed", "Listed and not changed")
            if check.path_fields
            else None
        )

    def _gate(self, check: Check) -> str | None:
        if any(e.kind == check.kind and e.accepted for e in self.job.start.brief.exchanges):
            return None
        return f"No question of the kind {check.kind} was accepted in this attempt."

    def _payload(self, _: Check) -> str | None:
        return (
            "; ".join(mismatches(self.job.stage.output_schema, self.envelope.payload, "payload"))
            or None
        )

    def _command(self, check: Check) -> CheckResult:
        job, code = self.job, None
        limit = check.timeout_ms or job.stage.timeout_ms
        evidence = Excerpt(limits.EVIDENCE_BYTES // 4, limits.EVIDENCE_BYTES * 3 // 4)
        self.worktree.mark_disturbed()
        job.env["SFG_SNAPSHOT"] = self.snapshot
        job.log.line(f"[sfg] Check {check.id}: {one_line(str(check.run))}")
        with job.log.copied_to(evidence):
            try:
                argv = [shutil.which("bash") or "sh", "-c", "--", str(check.run)]
                process = job.spawn(argv, check.cwd or ".")
                code = process.wait(job.log.write, deadline_in(limit), job.stop)
                message = f"It {describe_exit(code)}."
            except DeadlineError:
                message = f"It timed out after {limit}ms."
            except (FileNotFoundError, NotADirectoryError):
                message = f"Its folder, {check.cwd}, is not there."
        return CheckResult(
            id=check.id,
            type=check.type,
            state="error" if code in (None, NOT_FOUND) else "failed" if code else "passed",
            message=message,
            evidence=evidence.content().decode(errors="replace"),
            exit_code=code,
        )


def _difference(wanted: set[str], given: set[str], lacking: str, extra: str) -> str | None:
    sides = ((lacking, wanted - given), (extra, given - wanted))
    return (
        " ".join(f"{label}: {listing(sorted(items), 50)}." for label, items in sides if items)
        or None
    )


def summary(verification: Verification) -> str:
    """The misses in one line, each with the last thing that it printed."""

    def told(check: CheckResult) -> str:
        said = one_line("".join(check.evidence.strip().splitlines()[-1:]), 120)
        return f"Check {check.id} {check.state}. {check.message} {said}".strip()

    return " ".join(map(told, verification.misses))


def lacks_a_program(verification: Verification) -> bool:
    """No repair can install one. A script that is not written yet says `No such file` instead."""
    return any(
        c.exit_code == NOT_FOUND and "command not found" in c.evidence for c in verification.misses
    )
