"""Recipes: a repair that worked is noted, and shown to a later run that fails in the same way."""

import re
from collections.abc import Iterable, Iterator

import msgspec

from sfg.catalog.text import one_line
from sfg.gitstore.records import Attempt, Blocker, Recipe, RunRecord
from sfg.reconcilers.contract import verdict_in
from sfg.reconcilers.draft import Draft
from sfg.reconcilers.failures import without_noise
from sfg.reconcilers.ownership import assign

_MOST_KEPT, _MOST_SHOWN = 20, 3


def known_to(run: RunRecord, others: Iterable[RunRecord]) -> dict[str, Recipe]:
    """The newest of each kind, from runs that had succeeded. Nothing local reaches a remote run."""
    givers = [
        other
        for other in others
        if other.recipes and other.state == "succeeded" and other.home in ("remote", run.home)
        if other.ended_at and other.ended_at <= run.created_at
    ]
    givers.sort(key=lambda other: other.ended_at or other.created_at)
    return {recipe.kind: recipe for other in givers for recipe in other.recipes}


def for_repair(draft: Draft, stage_id: str) -> tuple[Recipe, ...]:
    replay, kinds = draft.stage(stage_id).brief.replay, dict(_missed_checks(draft, stage_id))
    if replay and replay.start_from:
        blockers = msgspec.convert(replay.context.get("blockers", ()), list[Blocker])
        kinds |= dict(_blocked(replay.context["source_stage_id"], blockers))
    known = draft.situation.recipes
    return tuple(known[kind] for kind in kinds if kind in known)[:_MOST_SHOWN]


def mended_in(draft: Draft, stages: Iterable[str]) -> tuple[Recipe, ...]:
    """What those stages or their checks have found in this run, and how it was put right."""
    prefixes = tuple(f"{stage}/" for stage in stages)
    return tuple(recipe for recipe in draft.run.recipes if recipe.kind.startswith(prefixes))


def learn_from_checks(draft: Draft, stage_id: str) -> None:
    """For a stage whose last attempt has passed its checks."""
    _note(draft, _missed_checks(draft, stage_id), draft.stage(stage_id).attempts[-1])


def learn_from_verdict(draft: Draft, stage_id: str) -> None:
    """For a stage whose last verdict advances."""
    before, rule = draft.stage(stage_id).last_sent_back, draft.plan.definition(stage_id).verdict
    if before is None or rule is None:
        return
    blockers = [b for b in verdict_in(before.envelope).blockers if not b.needs_person]
    for name, share in assign(draft, rule.repair, blockers).shares.items():
        if mended := draft.stage(name).last:
            _note(draft, _blocked(stage_id, share), mended)


def _missed_checks(draft: Draft, stage_id: str) -> Iterator[tuple[str, str]]:
    stage, repair = draft.plan.definition(stage_id), draft.stage(stage_id).brief.repair
    if repair and stage.on_verify_fail and stage.on_verify_fail.recipes:
        for check in repair.failed_checks:
            said = (check.evidence.strip() or check.message).rpartition("\n")[2]
            yield f"{stage.id}/{check.id}/{_gist(said)}", said


def _blocked(source: str, blockers: Iterable[Blocker]) -> Iterator[tuple[str, str]]:
    return ((f"{source}/{_gist(b.kind or b.text)}", b.text) for b in blockers)


def _gist(text: str) -> str:
    return "-".join(re.findall(r"[^\W\d_]+", without_noise(text[:1000]).casefold()))[:80]


def _note(draft: Draft, failures: Iterable[tuple[str, str]], attempt: Attempt) -> None:
    recipes = {recipe.kind: recipe for recipe in draft.run.recipes}
    for kind, problem in failures if attempt.envelope else ():
        recipes[kind] = Recipe(
            kind=kind,
            run=draft.run.id,
            problem=one_line(problem, 300),
            fix=one_line(attempt.envelope.summary if attempt.envelope else "", 500),
            commit=attempt.snapshot if attempt.snapshot != attempt.input else None,
        )
    draft.edit_run(recipes=tuple(recipes.values())[-_MOST_KEPT:])
