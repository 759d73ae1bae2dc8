"""Whose a blocker is: which earlier stage must mend it, and which of that stage's workstreams."""

from collections.abc import Sequence
from typing import NamedTuple

from sfg.catalog import writes
from sfg.catalog.plan import Stage
from sfg.catalog.tree import resolve
from sfg.gitstore.records import Blocker
from sfg.reconcilers.draft import Draft


class Assignment(NamedTuple):
    stage: str
    shares: dict[str, list[Blocker]]
    """By leg, or for a stage that has none by the stage itself."""
    unowned: list[str]
    """Blamed files that none of them may change."""


def assign(draft: Draft, targets: Sequence[str], blockers: Sequence[Blocker]) -> Assignment:
    """To the earliest stage that is blamed, since all after it runs again anyway."""
    homes = [b.stage if b.stage in targets else targets[0] for b in blockers]
    target = next(s for s in draft.plan.in_order if s.id in (homes or targets[:1]))
    legs = target.legs or {target.id: target}
    found = Assignment(target.id, {}, [])
    loose = []
    for blocker in (b for b, home in zip(blockers, homes, strict=True) if home == target.id):
        if owners := _owners(target, legs, blocker):
            for leg in owners:
                found.shares.setdefault(leg, []).append(blocker)
        elif blocker.file and not _is_shared(legs, blocker.file):
            found.unowned.append(blocker.file)
        else:
            loose.append(blocker)
    # What points at nobody goes to those who are blamed anyway, or else to all who did the work.
    worked = [leg for leg in legs if draft.state_of(leg) != "skipped"]
    for leg in list(found.shares) or worked or legs:
        found.shares.setdefault(leg, []).extend(loose)
    return found


def _owners(target: Stage, legs: dict[str, Stage], blocker: Blocker) -> list[str]:
    """The file decides. A workstream's name settles a shared file, or stands in for none."""
    named = [name for name, leg in legs.items() if leg.workstream == (blocker.workstream or "")]
    path = resolve(blocker.file) if blocker.file else None
    if path is None or any(writes.allows(legs[name].writes, path) for name in named):
        return named
    owner = writes.owner({name: w.paths or () for name, w in target.workstreams.items()}, path)
    return [name for name, leg in legs.items() if owner and leg.workstream == owner] or named


def _is_shared(legs: dict[str, Stage], file: str) -> bool:
    path = resolve(file)
    return path is not None and all(writes.allows(leg.writes, path) for leg in legs.values())
