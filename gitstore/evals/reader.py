"""Reading evals' runs. Each is a ref: `run.json`, and `results/<hundred>/<case>-<repeat>.json`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from sfg.catalog.errors import NotFoundError
from sfg.catalog.text import one_line, suggestion
from sfg.gitstore import holders
from sfg.gitstore.codec import UnreadableRecordError, read_record
from sfg.gitstore.evals.records import EvalRun, Result, Transcript
from sfg.gitstore.store import Store

_RUN_ID = re.compile(r"([a-z0-9][a-z0-9-]{0,62})\.([0-9]{1,9})")
ABANDONED = "Its process ended before it did."


class StoredEval(NamedTuple):
    tip: str
    run: EvalRun


def result_file(result: Result) -> str:
    """In hundreds, so that a commit costs the same however large the dataset is."""
    return f"results/{result.position // 100:02d}/{result.position:04d}-{result.repeat:02d}.json"


def transcript_of(result: Result) -> Transcript:
    try:
        return msgspec.convert(result.output, Transcript)
    except msgspec.ValidationError as error:
        case = one_line(result.case, 60)
        raise UnreadableRecordError(f"The transcript of {case} is damaged: {error}.") from None


class EvalRuns:
    def __init__(self, store: Store) -> None:
        self.store, self.prefix = store, f"{store.prefix}evals/"

    def ref(self, run_id: str) -> str:
        return self.prefix + run_id

    def _tips(self) -> dict[str, str]:
        tips = self.store.repo.refs(self.prefix)
        return {name: tip for name, tip in tips.items() if _RUN_ID.fullmatch(name)}

    def last_number(self, eval_id: str) -> int:
        named = (name.partition(".") for name in self._tips())
        return max((int(number) for name, _, number in named if name == eval_id), default=0)

    def _at(self, run_id: str, tip: str) -> StoredEval:
        run = read_record(self.store.objects, tip, "run.json", EvalRun, self.ref(run_id))
        if run.id != run_id:
            raise UnreadableRecordError(f"{self.ref(run_id)} holds another run.")
        holder = run.lease.holder if run.lease else ""
        if run.state == "running" and not holders.is_alive(self.store.repo, holder):
            if (now := self.store.repo.ref(self.ref(run_id))) and now != tip:
                return self._at(run_id, now)  # It ended between the two looks.
            run = replace(run, state="failed", message=ABANDONED)
        return StoredEval(tip, run)

    def locate(self, name: str) -> tuple[str, str]:
        """A run's id and its tip. An eval's id stands for its last run."""
        tips = self._tips()
        run_id = name if name in tips else f"{name}.{self.last_number(name)}"
        if run_id not in tips:
            hint = suggestion(name, tips) or " `sfg eval runs` lists them."
            raise NotFoundError(f"There is no eval run `{one_line(name, 80)}`.{hint}")
        return run_id, tips[run_id]

    def load(self, name: str) -> StoredEval:
        return self._at(*self.locate(name))

    def listed(self, eval_id: str | None = None) -> tuple[list[StoredEval], list[str]]:
        """Newest first, and what is wrong with those that cannot be read."""
        found, unreadable = [], []
        for run_id, tip in self._tips().items():
            try:
                if eval_id in (None, run_id.partition(".")[0]):
                    found.append(self._at(run_id, tip))
            except UnreadableRecordError as error:
                unreadable.append(str(error))
        return sorted(found, key=lambda stored: -stored.run.created_at.timestamp()), unreadable

    def results(self, stored: StoredEval) -> Iterator[Result]:
        """By case, and then by repeat."""
        objects, owner = self.store.objects, self.ref(stored.run.id)
        for path, _ in objects.walk(stored.tip, "results"):
            yield read_record(objects, stored.tip, path, Result, owner)
