"""Pre-review: all that can be said of the merged code with no model."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

from msgspec.structs import replace

from sfg.catalog import outline
from sfg.catalog.text import count, listing, one_line
from sfg.catalog.tree import resolve, within
from sfg.controller.devteam import discovery, documents, heuristics, hygiene
from sfg.controller.devteam.diff import Checkout, FileChange
from sfg.controller.devteam.gate import Gate, merged
from sfg.controller.devteam.given import Given, own_artifact, read_text
from sfg.controller.devteam.preparing import apply_stoplist, request_text
from sfg.controller.devteam.shell import Result, Shell
from sfg.gitstore.records import Blocker

_MOST_LISTED = 200
# A builder that blames another's file must run again too, or its FAIL would stand for good.
_FAIL_STANDS = "Finish your share. If only other areas' work is still lacking, give a WARN."


def pre_review(given: Given, shell: Shell) -> Gate:
    gate, checkout = merged("build", given.legs, given.parents), Checkout(given.commit)
    changes = checkout.changes(given.base)
    paths = [change.path for change in changes]
    if apply_stoplist(gate, given, heuristics.stoplist(paths=paths)):
        gate.questions.clear()  # No ruling could lift it.
    if gate.questions or "reason" in gate.fields:
        return gate

    if not gate.waits_for_person:
        failed = (
            row["workstream"] for row in gate.fields["workstreams"] if row["status"] == "FAIL"
        )
        gate.blockers += [Blocker(text=_FAIL_STANDS, workstream=area) for area in failed]
    by_area = _by_area(given, paths)
    if not by_area and not gate.blockers:
        gate.blockers.append(Blocker(text="No builder has changed anything."))
    gate.blockers += untidy(given, checkout, changes)
    _check_licenses(given, gate, changes)
    _check_commands(given, gate, changes)
    _run_commands(given, shell, gate, paths)
    if not given.settings.track.approvals and (code := list(filter(discovery.is_code, paths))):
        gate.warnings.append(f"This track has no peer review, and {listing(code, 3)} is code.")
    own_artifact("checks.log").write_text(shell.transcript, "utf-8")

    gate.summary = f"{count(len(paths), 'file')} changed, in {listing(by_area)}. The checks pass."
    gate.fields |= {
        "commit": given.commit,
        "diff": f"git diff {given.base} HEAD",
        "changed": {area: files[:_MOST_LISTED] for area, files in by_area.items()},
        "docs_updated": any(_tells_users(given, path) for path in paths),
    }
    _choose_reviews(given, gate, changes)
    return gate


def _by_area(given: Given, paths: Sequence[str]) -> dict[str, list[str]]:
    """A shared test that no area names is reviewed with the first area that was built."""
    found, built = defaultdict(list), [leg.workstream for leg in given.legs.values()]
    for path in paths:
        is_the_designs = "design" in given.stages and _is_adr(given, path)
        if not is_the_designs and (area := given.settings.area_of(path) or next(iter(built), None)):
            found[area].append(path)
    return found


def _is_adr(given: Given, path: str) -> bool:
    return within(path, _adr_folder(given))


def _tells_users(given: Given, path: str) -> bool:
    return heuristics.is_prose(path) and not _is_adr(given, path)


def _adr_folder(given: Given) -> str:
    return posixpath.normpath(given.settings.adrs)


def untidy(given: Given, checkout: Checkout, changes: Sequence[FileChange]) -> Iterator[Blocker]:
    added = {change.path for change in changes if change.is_new}
    for path in sorted(added.intersection(checkout.ignored())):
        text = f"{path} is committed, and .gitignore says to ignore it."
        yield Blocker(text=text, file=path, kind="ignored-file")
    adrs = {path: checkout.text(path) for path in checkout.paths(_adr_folder(given))}
    # A builder whose area covers the ADRs must not get past a rule by deleting it.
    adrs |= {c.path: f"{c.before}\n{c.after}" for c in changes if _is_edited_adr(given, c)}
    yield from dict.fromkeys(hygiene.prohibited(adrs, changes))


def _is_edited_adr(given: Given, change: FileChange) -> bool:
    """Only a track with a design can supersede one."""
    return _is_adr(given, change.path) and "design" not in given.stages


def _check_licenses(given: Given, gate: Gate, changes: Sequence[FileChange]) -> None:
    manifests = [change for change in changes if heuristics.is_manifest(change.path)]
    files = Path().glob("*venv/lib/*/site-packages/*.dist-info/METADATA") if manifests else ()
    installed = list(map(read_text, files))
    found = {change.path: hygiene.new_licenses(change, installed) for change in manifests}
    for path, licenses in found.items():
        for package, licence in sorted((licenses or {}).items()):
            if hygiene.is_denied(licence, given.settings.denied_licenses):
                text = f"{package} is under {licence}, which `denied_licenses` rules out."
                gate.blockers.append(Blocker(text=text, file=path, kind="denied-license"))
    if found and all(licenses is None for licenses in found.values()):
        gate.warnings.append(f"No licence could be checked for the change to {listing(found)}.")


def _check_commands(given: Given, gate: Gate, changes: Sequence[FileChange]) -> None:
    """`npm run test` proves nothing if the builder has rewritten the script."""
    commands = filter(None, (given.command("lint"), given.command("test")))
    for command, change in product(commands, changes):
        was, now = (
            discovery.called_by(command, change.path, t) for t in (change.before, change.after)
        )
        if was and was != now:
            what = one_line(
                f"`{command}` runs something else in {change.path}: {' '.join(now)}", 400
            )
            if ruling := given.ruling_on(what):
                gate.warnings.append(f"{what}. It was put to {ruling['by']}.")
            else:
                gate.questions.append(f"{what}. May that stand?")
                text = f"Keep your change to `{command}` or undo it, as the ruling says."
                gate.blockers.append(Blocker(text=text, file=change.path, stage="build"))


def _run_commands(given: Given, shell: Shell, gate: Gate, paths: Sequence[str]) -> None:
    checks = [
        ("lint_passed", given.command("lint")),
        ("tests_passed", given.command("test")),
        *(("audit_passed", command) for command in given.settings.audit),
    ]
    for claim, command in checks:
        if command is None:
            gate.fields[claim] = None
        elif (result := shell.run(command)).code:
            gate.fields[claim] = False
            gate.blockers += blame(given, claim, result, paths)
        else:
            gate.fields.setdefault(claim, True)
    if given.command("test") is None and given.settings.test is None:
        gate.warnings.append("No test was run, since none was found. Set `test` in sfg.yaml.")


def blame(given: Given, claim: str, result: Result, paths: Sequence[str]) -> list[Blocker]:
    """Whoever admitted to it, else whoever changed a file that the output names, else everyone."""
    named = [path for path in paths if path in result.output]
    admitted = [
        leg.workstream
        for name, leg in given.legs.items()
        if given.parents[name].payload.get(claim) is False
    ]
    areas = admitted or list(dict.fromkeys(filter(None, map(given.settings.area_of, named))))
    kind = " ".join([claim.removesuffix("_passed"), *named[:1]])
    blocker = Blocker(text=f"On the merged code, {result.account}", kind=kind)
    return [replace(blocker, workstream=area) for area in areas] or [blocker]


def _choose_reviews(given: Given, gate: Gate, changes: Sequence[FileChange]) -> None:
    settings, skip, triggers = given.settings, {}, {}
    # The deploy runs it with the deploy's secrets, whatever it is called.
    script = [c.path for c in changes if c.path == resolve(settings.deploy.custom.script)]
    for stage, field, found in (
        ("security-review", "security_review_required", script + heuristics.security(changes)),
        ("migration-safety", "migration_safety_required", heuristics.migration(changes)),
    ):
        gate.fields[field] = bool(found)
        if not found:
            skip[stage] = "No changed path or line calls for it."
        elif stage in given.stages:
            triggers[stage] = found[:_MOST_LISTED]
        else:
            gate.warnings.append(f"This track has no {stage}, and might for {listing(found, 3)}.")
    if settings.right_sizing:
        skip |= _audits_not_needed(given, [change.path for change in changes])
    if settings.track.solo:
        why = "One approval is enough on this track."
        skip |= {f"peer-review~{name}": why for name in settings.reviewers[1:]}
    gate.fields |= {"triggering_conditions": triggers, "skip": given.skips(skip)}


def _audits_not_needed(given: Given, paths: Sequence[str]) -> dict[str, str]:
    design = given.artifact("design.md", "design")
    prose = "\n".join([request_text(given), *map(documents.statements, (given.brief, design))])
    called = heuristics.audits_called_for(prose, paths)
    if documents.says_something(outline.sections(design).get("observability")):
        called.add("observability")
    if called & {"accessibility", "performance"}:
        called.add("accessibility-performance")
    why = "No changed path, and nothing in the goal, the brief or the design, calls for it."
    return {s: why for s in (*heuristics.AUDITS, "accessibility-performance") if s not in called}
