"""The stage cache, in front of a run's executor. A hit ends its attempt without starting it."""

from collections.abc import Callable
from dataclasses import replace

from sfg.catalog.errors import SfgError
from sfg.controller.engine.cache.hits import Finder
from sfg.controller.engine.cache.key import KeyMaker
from sfg.controller.engine.executor import Executor, News
from sfg.gitstore.objects import Objects
from sfg.gitstore.records import StageRecord
from sfg.reconcilers.messages import Ended, Outcome, Permit, Start

Post = Callable[[News], None]


class CachingExecutor:
    def __init__(
        self,
        run_id: str,
        objects: Objects,
        keys: KeyMaker,
        finder: Finder,
        inner: Callable[[Post], Executor],
        post: Post,
        notice: Callable[[str], None],
    ) -> None:
        self._run_id, self._objects, self._keys, self._finder = run_id, objects, keys, finder
        self._post, self._notice = post, notice
        self._given: dict[str, str] = {}
        """By stage, the keys of the attempts that run."""
        self._inner = inner(self._post_with_key)

    def start(self, start: Start) -> None:
        found = self._look_up(start) if start.cache else None
        if isinstance(found, Outcome):
            self._post(News(self._run_id, Ended(start.stage, start.attempt, found)))
            return
        if found is not None:
            self._notice(f"{self._run_id}: {start.stage} is not taken from the cache: {found}")
            said = f"[sfg] Not taken from the cache: {found}\n".encode(errors="backslashreplace")
            start = replace(start, earlier_log=self._objects.write_blob(said))
        self._inner.start(start)

    def _look_up(self, start: Start) -> Outcome | str | None:
        try:
            key = self._given[start.stage] = self._keys.key(start)
            return self._finder.find(start, key) if start.cache == "reuse" else None
        except (SfgError, OSError) as error:
            return f"{str(error).rstrip('.')}."

    def _post_with_key(self, news: News) -> None:
        if isinstance(ended := news.event, Ended):
            outcome = replace(ended.outcome, cache_key=self._given.get(ended.stage))
            news = news._replace(event=ended._replace(outcome=outcome))
        self._post(news)

    def recorded(self, ended: Ended) -> None:
        self._given.pop(ended.stage, None)
        if ended.outcome.source is None:
            self._inner.recorded(ended)

    def stop(self, stage: str | None = None) -> None:
        self._inner.stop(stage)

    def permit(self, permit: Permit) -> None:
        self._inner.permit(permit)

    def salvage(self, stage: StageRecord) -> None:
        self._inner.salvage(stage)

    def close(self, *, all_recorded: bool) -> None:
        self._inner.close(all_recorded=all_recorded)
