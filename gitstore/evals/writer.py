"""Writing an eval's run: one commit for each result."""

from collections.abc import Sequence
from datetime import UTC, datetime

from sfg.gitstore.codec import encode, encode_over
from sfg.gitstore.evals.reader import EvalRuns, result_file
from sfg.gitstore.evals.records import EvalRun, Result
from sfg.gitstore.refs import Refs, Update
from sfg.gitstore.store import Store


class EvalWriter:
    def __init__(self, store: Store, run_id: str, tip: str | None = None) -> None:
        self._objects, self._refs = store.objects, Refs(store.repo)
        self._ref, self.tip = EvalRuns(store).ref(run_id), tip

    def begin(self, run: EvalRun) -> None:
        """The tested commit is a further parent, which keeps it though its branch may go."""
        self.write(run, f"Begin {run.id}")
        self.write(run, f"Test {run.commit[:7]}", further=[run.commit])

    def write(
        self, run: EvalRun, subject: str, result: Result | None = None, further: Sequence[str] = ()
    ) -> None:
        objects, tip = self._objects, self.tip
        files = {"run.json": encode_over(objects.file(tip, "run.json") if tip else None, run)}
        if result is not None:
            files[result_file(result)] = encode(result)
        tree = objects.write_tree(files, objects.tree_id(tip) if tip else None)
        parents = [tip, *further] if tip else []
        commit = objects.write_commit(tree, parents, subject, datetime.now(UTC))
        self._refs.update([Update(self._ref, tip, commit)])
        self.tip = commit

    def delete(self) -> None:
        self._refs.update([Update(self._ref, self.tip, None)])

    def close(self) -> None:
        self._refs.close()
