"""From what was asked to what will run. Whatever would stop it is found before it spends."""

from dataclasses import dataclass
from datetime import UTC, datetime

from msgspec import Struct

from sfg.catalog.agent import Agent
from sfg.catalog.catalog import Catalog
from sfg.catalog.datasets import Case, Scenario
from sfg.catalog.errors import SfgError
from sfg.catalog.eval_file import MOST_REPEATS
from sfg.catalog.eval_graders import GoalGrader, RubricGrader
from sfg.catalog.evals import Eval
from sfg.catalog.findings import Finding
from sfg.catalog.manifest import Manifest
from sfg.catalog.plan import Plan, Stage
from sfg.catalog.text import listing, one_line, suggestion
from sfg.controller.engine.admission.obstacles import obstacles
from sfg.controller.engine.attempts.environment import known_secrets
from sfg.controller.evals import finding, javascript
from sfg.controller.evals.judge import Judge
from sfg.controller.hosts import desks
from sfg.gitstore.definitions import Definitions, Revision
from sfg.gitstore.evals.records import EvalRun
from sfg.gitstore.redaction import Redactor
from sfg.gitstore.store import Store


class Ask(Struct, frozen=True, kw_only=True):
    eval: str
    commit: str
    author: str
    dirty: bool = False
    by_agent: bool = False
    repeats: int | None = None
    model: str | None = None
    judge: str | None = None
    user_model: str | None = None
    max_cost_usd: float | None = None
    cases: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    label: str | None = None
    allow_real_tools: bool = False


@dataclass(frozen=True, kw_only=True)
class EvalPlan:
    eval: Eval
    manifest: Manifest
    cases: list[Case]
    record: EvalRun
    """Still without its id and its lease."""
    agent: Agent | None
    stage: Stage | None
    model: str | None
    """In place of the target's own."""
    judges: dict[str, Judge]
    """By grader."""
    user: Judge | None
    redactor: Redactor
    warnings: list[Finding]


def plan(store: Store, ask: Ask) -> EvalPlan:
    catalog = finding.catalog_of(store.repo, ask.commit)
    found, warnings = finding.load(catalog, finding.locate(catalog, ask.eval))
    file, manifest = found.file, catalog.manifest
    _check_allowed(found, ask)
    cases, model = _chosen(found, ask), ask.model or file.defaults.model
    if model is not None and "/" not in model:
        raise SfgError(f"A model is written provider/name, not `{one_line(model, 80)}`.")
    revision = None if found.stage else _revision(store, found, ask)
    stage = _stage(store, catalog, found, ask, model)
    usual_judge = ask.judge or file.defaults.judge or manifest.model
    judges = {}
    for grader in file.graders:
        if isinstance(grader, RubricGrader | GoalGrader):
            named = ask.judge or grader.judge or usual_judge
            judges[grader.id] = judge_for(named, manifest, f"The grader `{grader.id}`")
        elif grader.type == "code":
            javascript.check(grader)
    user, mode = None, file.conversation.mode
    if revision and any(Scenario.model_validate(c.input).is_simulated(mode) for c in cases):
        named = ask.user_model or file.defaults.user_model or usual_judge
        user = judge_for(named, manifest, "A simulated user")
    redactor = known_secrets(store.repo, manifest, found.stage.plan if found.stage else None)
    own_model = revision and (revision.agent.model.id or manifest.model)
    record = EvalRun(
        id="",
        eval=file.id,
        label=ask.label and one_line(redactor.text(ask.label)),
        author=ask.author,
        target=finding.target_of(found),
        commit=ask.commit,
        dirty=ask.dirty,
        revision=revision.number if revision else None,
        revision_commit=revision.commit if revision else None,
        model=stage.model if stage else model or own_model or None,
        judge=usual_judge,
        user_model=user.model if user else None,
        tools=file.conversation.tools if revision else None,
        cases=len(cases),
        repeats=ask.repeats or file.defaults.repeats,
        pass_threshold=file.defaults.pass_threshold,
        max_cost_usd=ask.max_cost_usd or file.max_cost_usd,
        created_at=datetime.now(UTC),
    )
    return EvalPlan(
        eval=found,
        manifest=manifest,
        cases=cases,
        record=record,
        agent=revision.agent if revision else None,
        stage=stage,
        model=model,
        judges=judges,
        user=user,
        redactor=redactor,
        warnings=warnings,
    )


def judge_for(model: str | None, manifest: Manifest, needed_by: str) -> Judge:
    if model is None:
        raise SfgError(f"{needed_by} needs a model. Set `defaults.judge`, or give --judge.")
    return Judge(model, manifest)


def _check_allowed(found: Eval, ask: Ask) -> None:
    file, cap = found.file, ask.max_cost_usd
    if ask.repeats is not None and not 1 <= ask.repeats <= MOST_REPEATS:
        raise SfgError(f"The repeats are from 1 to {MOST_REPEATS}, not {ask.repeats}.")
    if cap is not None and not 0 < cap < 1e9:
        raise SfgError(f"The cap is a number of dollars above 0, not {cap:g}.")
    if ask.by_agent and (cap or 0) > file.max_cost_usd:
        raise SfgError(f"An agent cannot raise the eval's cap of ${file.max_cost_usd:g}.")
    if ask.by_agent and (ask.allow_real_tools or file.conversation.tools == "real"):
        raise SfgError("Only a person may run an eval with real tools.")
    if ask.by_agent and found.stage:
        raise SfgError("Only a person may run a stage's eval: its commands and secrets are real.")
    if file.conversation.tools == "real" and not ask.allow_real_tools:
        raise SfgError(
            f"{found.path} has `tools: real`, so the agent's calls would take effect. To allow "
            "that, give --allow-real-tools."
        )


def _chosen(found: Eval, ask: Ask) -> list[Case]:
    """Those among the named cases that have one of the tags."""
    ids = dict.fromkeys(case.id for case in found.cases)
    tags = dict.fromkeys(tag for case in found.cases for tag in case.tags)
    wanted = []
    for noun, typed, known in (("case", ask.cases, ids), ("tag", ask.tags, tags)):
        words = {w.strip() for t in typed for w in ([t] if t in known else t.split(","))}
        for word in sorted(words - known.keys()):
            hint = suggestion(word, known) or f" Known: {listing(known) or 'none'}."
            raise SfgError(f"{found.dataset} has no {noun} `{one_line(word, 80)}`.{hint}")
        wanted.append(words)
    named, tagged = wanted
    cases = [c for c in found.cases if not named or c.id in named]
    cases = [c for c in cases if not tagged or tagged.intersection(c.tags)]
    if not cases:
        raise SfgError("None of those cases has one of those tags.")
    return cases


def _revision(store: Store, found: Eval, ask: Ask) -> Revision:
    """A chat falls back on the last good revision. A test of that one would prove nothing."""
    definitions, agent_id = Definitions(store.repo, ask.commit), str(found.file.target.agent)
    reached = [agent_id]
    for name in reached:
        if errors := [f for f in definitions.get(name).findings if f.severity == "error"]:
            raise finding.refusal(f"The agent `{name}` cannot be tested as it stands", errors)
        if found.file.conversation.tools == "real":
            callees = definitions.live(name).agent.sub_agents
            reached += [c for c in callees if c in definitions.ids() and c not in reached]
    return definitions.live(agent_id)


def _stage(
    store: Store, catalog: Catalog, found: Eval, ask: Ask, model: str | None
) -> Stage | None:
    if found.stage is None:
        return None
    whole, stage = found.stage.plan, found.stage.definition
    if model is not None and stage.kind != "agent":
        raise SfgError(f"`{stage.id}` is a command, and has no model to replace.")
    stage = stage.model_copy(update={"model": model or stage.model})
    alone = Plan.model_construct(
        id=whole.id, path=whole.path, stages=(stage,), requires=stage.requires, task=whole.task
    )
    manifest = desks.never_in_place(catalog.manifest)
    for _, message in obstacles(store.repo, manifest, alone, ask.commit):
        raise SfgError(message)
    return stage
