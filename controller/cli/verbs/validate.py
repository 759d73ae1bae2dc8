"""`validate` and `schema`: help with the files that people write."""

from sfg.catalog.catalog import Catalog
from sfg.catalog.editor import FORMATS, json_schema
from sfg.catalog.errors import SfgError
from sfg.catalog.text import suggestion
from sfg.catalog.tree import resolve
from sfg.catalog.validation import STRICT_CODES, Validation, validate
from sfg.controller.cli.checkout import from_root
from sfg.controller.cli.findings import conclude
from sfg.controller.cli.terminal import say_json
from sfg.controller.engine.machine.personal import THIS_MACHINE
from sfg.gitstore.store import Store
from sfg.gitstore.trees import WorkingTree


def check(store: Store, typed: list[str], *, strict: bool, as_json: bool) -> None:
    paths = []
    for path in typed:
        if (inside := resolve(from_root(store.repo, path))) is None:
            raise SfgError(f"{path} is not a file or folder in the repository.")
        paths.append(inside)
    checked, findings = validate(Catalog(WorkingTree(store.repo), THIS_MACHINE), paths)
    if strict:
        findings = [f._replace(severity="error") if f.code in STRICT_CODES else f for f in findings]
    conclude(Validation(checked, findings), "file", as_json=as_json)


def schema(kind: str | None) -> None:
    kind = "request" if kind == "run" else kind
    if kind is not None and kind not in FORMATS:
        hint = suggestion(kind, FORMATS) or f" Known: {', '.join(FORMATS)}."
        raise SfgError(f"There is no format `{kind}`.{hint}")
    say_json(json_schema(kind) if kind else {name: json_schema(name) for name in FORMATS})
