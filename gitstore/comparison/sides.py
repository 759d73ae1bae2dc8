"""Each of two compared runs by itself: its stages, what they were told and what they took."""

from sfg.catalog.plan import Plan, Stage
from sfg.gitstore import queries, views
from sfg.gitstore.comparison import texts
from sfg.gitstore.comparison.records import RunSide, StageSide
from sfg.gitstore.records import Attempt, Outline, RunState, StageRecord
from sfg.gitstore.retention import erased
from sfg.gitstore.stats import working_seconds
from sfg.gitstore.store import Store


class ComparedRun:
    plan: Plan | None
    """None for a run that never started, or of which only a summary is left."""

    def __init__(self, store: Store, run_id: str) -> None:
        queries.check_started(store, run_id)
        self._store, self.plan = store, None
        if summary := erased.summary(store, run_id):
            self.state, outline = RunState(summary), Outline()
        else:
            stored = store.load(run_id)
            self.state, outline = stored.state, store.outline(stored)
            self.plan = store.plan(stored) if outline.stages else None
        self.record = self.state.run
        self.detail = views.detail(self.state, outline, store.is_held(self.record))
        self.stages = {stage.id: stage for stage in self.detail.stages}

    def side(self) -> RunSide:
        run = self.detail
        return RunSide(
            id=run.id,
            pipeline=run.pipeline,
            state=run.state,
            reason=run.reason,
            seconds=round(self.record.totals.working_seconds, 3) if run.started_at else None,
            cost_usd=run.cost_usd,
            tokens=run.tokens,
            commit=run.result,
            base=run.base,
            fork=run.fork,
        )

    def notice(self) -> str | None:
        run = self.detail
        if self.plan is None:
            return f"{run.id} has no stages to compare. {run.message or f'It is {run.state}.'}"
        return None if self.record.ended else f"{run.id} has not finished: it is {run.state}."

    def definition(self, name: str) -> Stage:
        assert self.plan is not None
        return self.plan.definition(name)

    def name_for(self, name: str) -> str | None:
        """A stage that has not fanned out stands for each clone that the other run has."""
        if name in self.stages:
            return name
        whole = name.partition("~")[0]
        return whole if whole in self.stages and self.definition(whole).fans_out else None

    def stage_side(self, name: str) -> StageSide | None:
        if (own := self.name_for(name)) is None:
            return None
        view, record = self.stages[own], self.state.stage(own)
        gates = [gate for gate in self.state.gates.values() if gate.stage in (own, None)]
        ended = [attempt for attempt in record.attempts if attempt.ended_at]
        seconds = sum(working_seconds(a, gates) for a in ended if a.source is None)
        agent = next((a for a in reversed(record.attempts) if a.host), None)
        return StageSide(
            state=view.state,
            reason=view.reason,
            seconds=round(seconds, 3) if ended else None,
            cost_usd=view.cost_usd,
            tokens=view.tokens,
            commit=last.snapshot if (last := outcome(record)) else None,
            host=agent.host if agent else None,
            model=agent.model if agent else None,
            attempts=view.attempts,
            source=view.source,
        )

    def prompt(self, name: str) -> str | None:
        """The first attempt's: later ones add what went wrong, and `attempts` tells of that."""
        for attempt in self.state.stage(name).attempts:
            if told := self._told(self.record.id, attempt):
                return texts.without_noise(told.decode(errors="replace"))
        return None

    def _told(self, run_id: str, attempt: Attempt) -> bytes | None:
        if (source := attempt.source) and source.via == "cache":
            stage = self._store.load(source.run).state.stage(source.stage)
            run_id, attempt = source.run, stage.attempts[0] if stage.attempts else attempt
        return queries.log_file(self._store, run_id, attempt, "prompt.md")


def outcome(stage: StageRecord) -> Attempt | None:
    """The attempt whose work stands."""
    return stage.last if stage.state in ("succeeded", "failed") else None


def in_order(a: ComparedRun, b: ComparedRun) -> list[str]:
    """The first run's stages, and the second's own where they stand in it."""
    names, place = list(a.stages), 0
    for name in b.stages:
        if name not in a.stages:
            names.insert(place, name)
        place = names.index(name) + 1
    unfolded = {
        other.name_for(name) for other in (a, b) for name in names if name not in other.stages
    }
    return [name for name in names if name not in unfolded]
