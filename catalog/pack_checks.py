"""Whether a pack's stages, roles, schemas and templates agree with one another.

Compiling its pipelines finds what is missing. This finds what is there to no effect, such as an
override under a misspelt name.
"""

from collections.abc import Iterator, Sequence

from sfg.catalog import briefs, names
from sfg.catalog.catalog import Catalog
from sfg.catalog.document import Node
from sfg.catalog.findings import At, Report
from sfg.catalog.pack import HEADER, Pack, built_in
from sfg.catalog.plan import Plan, Stage
from sfg.catalog.schemas import NAMED
from sfg.catalog.text import suggestion
from sfg.catalog.tree import resolve

UNUSED, INCONSISTENT = "pack.unused", "pack.inconsistent"
_STATUSES = ("PASS", "WARN", "FAIL", "ESCALATE")


def check_pack(catalog: Catalog, name: str, report: Report) -> None:
    if (pack := catalog.pack(name, report)) is None:
        return
    compiled = [catalog.pipeline(path, report) for path in catalog.pipelines_of(name)]
    if None in compiled:
        return
    plans = list(filter(None, compiled))
    files = [path for path in catalog.tree.paths() if path.startswith(f"{pack.folder}/")]
    documents = dict(_documents(catalog, [f"{pack.folder}/{HEADER}", *(p.path for p in plans)]))
    used = {*documents, *pack.header.notes, *_prose(pack, plans)}
    for path in files:
        # A role may be added to for one host, and one that sfg ships may await a setting.
        is_role = path.startswith(f"{pack.folder}/{briefs.ROLES}/")
        plain = f"{path.rsplit('.', 2)[0]}.md" if is_role else path
        is_spare = is_role and plain in built_in()
        if not (plain in used or is_spare or names.stem(path) == "README.md"):
            hint = suggestion(path, used & set(files))
            report.warn(At(path), UNUSED, f"No pipeline of {name} uses this file.{hint}")

    referred = {text for root in documents.values() for text in _values(root, "$ref")}
    for schema, node in pack.schemas.items():
        if NAMED + schema not in referred:
            report.warn(node, UNUSED, f"No stage of {name} uses the schema `{schema}`.")
    _check_stages(plans, documents, report)


def _check_stages(plans: Sequence[Plan], documents: dict[str, Node], report: Report) -> None:
    ids = {stage.id for plan in plans for stage in plan.stages}
    homes = {root.at("id").spelling: root for root in documents.values()}
    for path, stage in ((plan.path, stage) for plan in plans for stage in plan.stages):
        root = homes.get(stage.id) or documents[path]
        for name in (name for name in stage.reads if name not in ids):
            message = f"`{stage.id}` reads `{name}`, which no pipeline has.{suggestion(name, ids)}"
            report.error(root.at("reads"), INCONSISTENT, message)
        if stage.verdict and stage.kind == "agent" and not _limits_status(stage):
            message = (
                f"`{stage.id}` gives a verdict, so its schema needs a `status` with an `enum`."
            )
            report.error(root.at("verdict"), INCONSISTENT, message)
        for check in stage.verify if stage.system_prompt else ():
            if check.type == "artifact" and check.artifact not in str(stage.system_prompt):
                message = f"`{stage.id}` must write {check.artifact}, and its prompt never says so."
                report.error(root.at("system_prompt"), INCONSISTENT, message)


def _limits_status(stage: Stage) -> bool:
    match stage.output_schema:
        case {"properties": {"status": {"enum": [*allowed]}}}:
            return all(status in _STATUSES for status in allowed)
    return False


def _documents(catalog: Catalog, paths: Sequence[str]) -> Iterator[tuple[str, Node]]:
    """Those files, and all that they use or include."""
    for path in paths:
        if (root := catalog.document(path, "pack", Report())) is not None:
            yield path, root
            entries = [item for key in ("stages", "include") for item in root.items_of(key)]
            named = (n.spelling for e in entries for n in (e.child("uses"), e.child("local")) if n)
            yield from _documents(catalog, [str(resolve(str(text), path)) for text in named])


def _values(node: Node, key: str) -> Iterator[str | None]:
    if found := node.child(key):
        yield found.spelling
    for child in node.items or (node.fields or {}).values():
        yield from _values(child, key)


def _prose(pack: Pack, plans: Sequence[Plan]) -> Iterator[str]:
    for plan in plans:
        yield from (f"{pack.folder}/{briefs.ROLES}/{stage.role}.md" for stage in plan.agents)
        templates = (name for stage in plan.stages for name in stage.all_templates)
        yield from (f"{pack.folder}/{briefs.TEMPLATES}/{name}.md" for name in templates)
