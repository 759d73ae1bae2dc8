"""Finding a project's evals, and describing them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from sfg.catalog import datasets, names
from sfg.catalog.catalog import Catalog
from sfg.catalog.errors import NotFoundError, SfgError
from sfg.catalog.evals import Eval, eval_paths, read_eval
from sfg.catalog.findings import Finding, Report
from sfg.catalog.text import count, listing, one_line, suggestion
from sfg.catalog.tree import is_present
from sfg.catalog.validation import Validation
from sfg.controller.engine.machine.personal import THIS_MACHINE
from sfg.gitstore.repository import Repository
from sfg.gitstore.trees import CommitTree, WorkingTree

_SHOWN_FAULTS = 20


def catalog_of(repo: Repository, commit: str | None) -> Catalog:
    """None is the working tree, or HEAD where there is none."""
    if commit is None and repo.checkout is not None:
        return Catalog(WorkingTree(repo), THIS_MACHINE)
    return Catalog(CommitTree(repo, commit or repo.head()), THIS_MACHINE)


def locate(catalog: Catalog, name: str, advice: str = "") -> str:
    """By its id, or by its path from the root."""
    known = {names.stem(path): path for path in eval_paths(catalog)}
    if name in known or (names.is_yaml(name) and is_present(catalog.tree, name)):
        return known.get(name, name)
    usual = f" Known: {listing(known)}." if known else " Write one in evals/ID.eval.yaml."
    hint = advice or suggestion(name, known) or usual
    raise NotFoundError(f"There is no eval `{one_line(name, 120)}`.{hint}")


def read(catalog: Catalog, path: str) -> tuple[Eval | None, list[Finding]]:
    report = Report()
    report.absorb(catalog.manifest_report)
    root = catalog.document(path, "eval", report)
    found = read_eval(catalog, root, report, THIS_MACHINE) if root else None
    return (None if report.errors else found), report.findings


def load(catalog: Catalog, path: str) -> tuple[Eval, list[Finding]]:
    """With its warnings."""
    found, findings = read(catalog, path)
    if found is None:
        raise refusal(f"{path} cannot run", [f for f in findings if f.severity == "error"])
    return found, findings


def refusal(lead: str, errors: Sequence[Finding]) -> SfgError:
    more = [f"And {count(len(errors) - _SHOWN_FAULTS, 'other')}."] * (len(errors) > _SHOWN_FAULTS)
    return SfgError("\n".join([f"{lead}:", *map(str, errors[:_SHOWN_FAULTS]), *more]))


def validate(catalog: Catalog, wanted: Sequence[str]) -> Validation:
    paths = [locate(catalog, name) for name in wanted] or eval_paths(catalog)
    return Validation(paths, sorted({f for path in paths for f in read(catalog, path)[1]}))


def target_of(found: Eval) -> str:
    if found.stage is not None:
        return f"stage:{found.stage.plan.id}/{found.stage.id}"
    return f"agent:{found.file.target.agent}"


def summary(catalog: Catalog, path: str) -> dict[str, Any]:
    found, findings = read(catalog, path)
    return {
        "id": names.stem(path),
        "path": path,
        "valid": found is not None,
        "name": found and found.file.name,
        "type": found and found.file.type,
        "target": found and target_of(found),
        "dataset": found and found.dataset,
        "cases": found and len(found.cases),
        "errors": [str(f) for f in findings if f.severity == "error"][:_SHOWN_FAULTS],
    }


def detail(catalog: Catalog, name: str) -> dict[str, Any]:
    found, warnings = load(catalog, locate(catalog, name))
    file = found.file
    fields = file.model_dump(mode="json")
    fields["defaults"] |= {"max_cost_usd": file.max_cost_usd, "concurrency": file.concurrency}
    return {
        "id": file.id,
        "path": found.path,
        "target": target_of(found),
        "dataset": found.dataset,
        "definition": fields,
        "warnings": list(map(str, warnings)),
        "cases": [case.model_dump(mode="json", exclude_defaults=True) for case in found.cases],
    }


def datasets_in(catalog: Catalog) -> list[dict[str, Any]]:
    """Those that valid evals use, and any other beside an eval."""
    used: dict[str, list[Eval]] = {}
    for found in filter(None, (read(catalog, path)[0] for path in eval_paths(catalog))):
        used.setdefault(found.dataset, []).append(found)
    beside = (p for p in catalog.paths if names.is_dataset(p) and "evals" in p.split("/")[:-1])
    return [_dataset(catalog, path, used.get(path, [])) for path in sorted({*used, *beside})]


def _dataset(catalog: Catalog, path: str, users: list[Eval]) -> dict[str, Any]:
    report, problem = Report(), None
    try:
        rows = datasets.read_cases(path, catalog.tree.read(path) or b"", report)
    except SfgError as error:
        rows, problem = [], str(error)
    return {
        "path": path,
        "cases": len(rows),
        "tags": dict(Counter(tag for row in rows for tag in row.case.tags)),
        "evals": [found.file.id for found in users],
        "problem": problem or next(map(str, report.errors), None),
    }
