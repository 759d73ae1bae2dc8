"""Repositories with a short and a long history of finished runs."""

from datetime import timedelta
from functools import cache

from msgspec.structs import replace

from benchmarks.harness import SFG, Bench, Project, chain
from sfg.catalog.manifest import Manifest
from sfg.gitstore.codec import encode
from sfg.gitstore.index_records import Folded
from sfg.gitstore.retention.archive import folding

FEW, MANY = 100, 10_000


class History(Project):
    """One real run, `r-0`, and copies of it an hour apart, each with its request file."""

    def __init__(self, bench: Bench, size: int) -> None:
        super().__init__(bench, {"p": chain(3)})
        self.size = size
        self._commit_requests(1)
        self.call(SFG, "reconcile")
        self._commit_requests(size)
        self._copy()
        self.shell("git status")  # Until this, git rereads files that are as young as its index.
        if not (said := self.call(SFG, "reconcile")).startswith("Nothing to do"):
            raise SystemExit(f"The copies do not pass for finished runs:\n{said}")

    def _commit_requests(self, number: int) -> None:
        for n in range(number):
            self.write(f"runs/r-{n}.run.yaml", {"pipeline": "p"})
        self.commit()

    def _copy(self) -> None:
        """The newest keep a ref and the rest are folded, as a controller leaves them."""
        store, objects, kept = self.store, self.store.objects, Manifest().keep_runs
        original, state = store.load("r-0")
        run, refs, folded = state.run, {}, []
        for n in range(1, self.size):
            when = run.created_at - timedelta(hours=n)
            origin = replace(run.origin, path=f"runs/r-{n}.run.yaml")
            copy = replace(run, id=f"r-{n}", origin=origin, created_at=when, ended_at=when)
            tree = objects.write_tree({"run.json": encode(copy)}, original)
            tip = objects.write_commit(tree, [], "Copy a run", when)
            if n < kept:
                refs[store.run_ref(copy.id)] = tip
            else:
                folded.append(Folded(run=copy, tip=tip, month=f"{when:%Y-%m}"))
        refs |= {
            u.ref: str(u.new) for u in folding(store.repo, store.index, folded, run.created_at)
        }
        updates = "".join(f"update {ref} {tip}\n" for ref, tip in refs.items())
        self.shell("git update-ref --stdin; git gc -q", updates)


@cache
def histories(bench: Bench) -> list[History]:
    return [History(bench, FEW), History(bench, MANY)]
