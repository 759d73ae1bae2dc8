"""Two runs, stage by stage: what differs between them, and what each took."""

from collections.abc import Sequence

from sfg.catalog.errors import NotFoundError
from sfg.catalog.text import listing, one_line, suggestion
from sfg.gitstore.comparison import texts
from sfg.gitstore.comparison.finder import ONE_STAGE, OVERVIEW, Finder
from sfg.gitstore.comparison.records import Comparison, Difference, Side, StagePair
from sfg.gitstore.comparison.sides import ComparedRun, in_order, outcome
from sfg.gitstore.store import Store

_FACTS = ("state", "reason", "host", "model", "attempts")
_EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"


def compare(
    store: Store, first: str, second: str, only: str | None = None, *, stat: bool = False
) -> Comparison:
    """`only` is a stage, with its clones. With `stat`, differences are counted and not spelled."""
    a, b = ComparedRun(store, first), ComparedRun(store, second)
    names = in_order(a, b) if a.plan and b.plan else []
    if only is not None and names:
        known, names = names, [name for name in names if f"{name}~".startswith(f"{only}~")]
        if not names:
            hint = suggestion(only, known) or f" They have: {listing(known)}."
            raise NotFoundError(
                f"Neither {first} nor {second} has a stage `{one_line(only)}`.{hint}"
            )
    finder = Finder(store, OVERVIEW if only is None else ONE_STAGE, stat=stat)
    ours, theirs, whole = a.side(), b.side(), list[Difference]()
    stages = [_pair(finder, a, b, name) for name in names]
    if only is None and a.plan and b.plan:
        whole += finder.in_texts("task", texts.task(a.plan), texts.task(b.plan))
        if ours.commit and theirs.commit:
            whole += finder.in_files("result", ours.commit, theirs.commit)
    differs = _differing(ours, theirs, ("state", "pipeline"), whole)
    differs += ["base"] * bool(names and finder.are_apart(ours.base, theirs.base))
    notices = list(dict.fromkeys(filter(None, (a.notice(), b.notice(), *finder.notices))))
    return Comparison(
        a=ours, b=theirs, differs=differs, differences=whole, stages=stages, notices=notices
    )


def _differing(a: Side, b: Side, facts: Sequence[str], found: list[Difference]) -> list[str]:
    """A fact that one side lacks, such as the model of a stage that never ran, is no news."""
    values = ((fact, getattr(a, fact), getattr(b, fact)) for fact in facts)
    named = [fact for fact, ours, theirs in values if ours and theirs and ours != theirs]
    return [*named, *dict.fromkeys(difference.aspect for difference in found)]


def _pair(finder: Finder, a: ComparedRun, b: ComparedRun, name: str) -> StagePair:
    ours, theirs = a.stage_side(name), b.stage_side(name)
    if ours is None or theirs is None:
        return StagePair(id=name, a=ours, b=theirs, differs=["presence"])
    stages = [run.definition(name) for run in (a, b)]
    found = finder.in_texts("prompt", *_prompts(finder, a, b, name))
    found += finder.in_texts("settings", *map(texts.settings, stages))
    records = a.state.stage(name), b.state.stage(name)
    if (old := outcome(records[0])) and (new := outcome(records[1])):
        found += finder.in_texts("envelope", texts.envelope(old), texts.envelope(new))
        found += finder.in_texts("checks", texts.checks(old), texts.checks(new))
        found += finder.in_files(
            "artifacts", old.artifacts or _EMPTY_TREE, new.artifacts or _EMPTY_TREE
        )
        if old.snapshot and new.snapshot:
            found += finder.in_files("code", old.snapshot, new.snapshot, records)
    differs = _differing(ours, theirs, _FACTS, found)
    return StagePair(id=name, a=ours, b=theirs, differs=differs, differences=found)


def _prompts(finder: Finder, a: ComparedRun, b: ComparedRun, name: str) -> tuple[str, str]:
    """All that each agent was told. Failing that, what each pipeline says."""
    stages = a.definition(name), b.definition(name)
    try:
        are_agents = all(stage.kind == "agent" for stage in stages)
        if are_agents and (ours := a.prompt(name)) and (theirs := b.prompt(name)):
            return ours, theirs
    except NotFoundError as error:
        finder.notices.append(f"Of some prompts, only the `system_prompt` is compared. {error}")
    return texts.own_prompt(stages[0]), texts.own_prompt(stages[1])
