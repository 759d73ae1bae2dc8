"""Collecting a pipeline's stages from its own file, its includes and the files that it `uses`."""

from dataclasses import dataclass
from typing import TypeVar

from sfg.catalog import legacy, limits, names, settings
from sfg.catalog.document import Node, load
from sfg.catalog.findings import Report
from sfg.catalog.model import Location, bind
from sfg.catalog.pipeline import Fragment, PipelineFile
from sfg.catalog.plan import Stage
from sfg.catalog.stage import Body, StageEntry, StageFile, Wiring
from sfg.catalog.text import suggestion
from sfg.catalog.tree import FileTree, UnreadableError, resolve

_BESIDE_USES = {"mcp", "secrets", "requires", "consequential"}
_STAGE_CODES = {
    **{key: f"stage.invalid_{key}" for key in ("io", "model", "agent", "gate_kinds", "timeout_ms")},
    **{key: f"stage.invalid_{key}" for key in ("skill", "mcp", "requires", "role", "writes")},
    **dict.fromkeys(("route", "entry", "clone_cap", "clone_mode"), "pipeline.dag_error"),
    **dict.fromkeys(StageEntry.refused.keys() - Body.refused.keys(), "pipeline.dag_error"),
    "verify": "pipeline.invalid_verify",
    "on_verify_fail": "pipeline.invalid_recovery",
}
_PIPELINE_CODES = {
    **{key: f"pipeline.invalid_{key}" for key in ("model", "agent", "requires")},
    "include": "pipeline.include_invalid",
}
F = TypeVar("F", bound=Fragment)


@dataclass
class Written:
    """A stage, with the nodes that findings about it point at."""

    stage: Stage
    entry: Node
    body: Node

    def update(self, **fields: object) -> None:
        self.stage = self.stage.model_copy(update=fields)


class Gatherer:
    def __init__(self, tree: FileTree, report: Report, values: Node | None = None) -> None:
        """`values` has the settings. Without any, `$setting` is a key like any other."""
        self._tree, self._report, self._values = tree, report, values
        self._seen: dict[str, Node] = {}
        self._included: set[str] = set()
        self.stages: list[Written] = []
        self.whole = True
        """False once a stage or a fragment could not be read: the graph then has holes."""

    @property
    def ids(self) -> list[str]:
        """Every stage's id, those of unreadable stages too."""
        return list(self._seen)

    def pipeline(self, root: Node) -> PipelineFile | None:
        return self._file(PipelineFile, root, (root.path,))

    def fragment(self, root: Node) -> Fragment | None:
        return self._file(Fragment, root, (root.path,))

    def _file(self, model: type[F], root: Node, chain: tuple[str, ...]) -> F | None:
        root = self._filled(root)
        # Stages are read one by one, so that a fault in one hides none in another.
        entries = root.at("stages").items if root.child("stages") else None
        rest = {k: v for k, v in (root.fields or {}).items() if k != "stages" or entries is None}
        header = bind(model, root.with_fields(rest) if root.fields else root, self._report, _code)
        self.whole &= header is not None
        for item in root.items_of("include"):
            if local := item.child("local"):
                self._include(local, chain)
        legacy.check_dialect(entries or [], self._report)
        for entry in entries or []:
            if len(self._seen) >= limits.STAGES:
                message = f"The pipeline has more than the limit of {limits.STAGES:,} stages."
                self._fail(root, "pipeline.invalid_shape", message)
                break
            self._entry(entry)
        return header

    def _filled(self, root: Node) -> Node:
        return settings.filled(root, self._values, self._report) if self._values else root

    def _include(self, local: Node, chain: tuple[str, ...]) -> None:
        code = "pipeline.include_invalid"
        if (path := self._path(local, code)) is None:
            return
        if path in chain:
            circle = " → ".join([*chain[chain.index(path) :], path])
            self._fail(local, "pipeline.include_cycle", f"Includes go in a circle: {circle}.")
        elif path in self._included:
            message = f"`{path}` is included twice, which would repeat its stages."
            self._fail(local, "pipeline.include_duplicate_stage", message)
        elif len(chain) > limits.INCLUDE_DEPTH:
            self._fail(local, code, f"Includes go deeper than the limit of {limits.INCLUDE_DEPTH}.")
        elif fragment := load(self._tree, path, self._report, code):
            self._included.add(path)
            self._file(Fragment, fragment, (*chain, path))
        else:
            self.whole = False

    def _entry(self, node: Node) -> None:
        if node.spelling is not None:
            message = f"A stage is a mapping. Write `- uses: ./{node.spelling}.yaml`."
            self._fail(node, "pipeline.string_stage_ref", message)
            return
        node = legacy.modernised(node, self._report)
        entry = bind(StageEntry, node, self._report, lambda at: _stage_code(at, "pipeline"))
        stage_id = self._claim_id(node)
        if entry is None or stage_id is None:
            self.whole = False
            return
        fields = {key: getattr(entry, key) for key in entry.model_fields_set - {"id", "uses"}}
        body = node
        if entry.uses is not None:
            if (used := self._used(entry, node, stage_id)) is None:
                self.whole = False
                return
            file, body = used
            fields = {key: getattr(file, key) for key in file.model_fields_set - {"id"}} | fields
            fields |= {
                "requires": file.requires + entry.requires,
                "verify": file.verify + entry.verify,
                "consequential": file.consequential or entry.consequential,
            }
        self.stages.append(Written(Stage.model_construct(id=stage_id, **fields), node, body))

    def _claim_id(self, node: Node) -> str | None:
        uses = node.child("uses")
        stage_id = node.at("id").spelling or (names.stem(uses.spelling or "") if uses else None)
        if not stage_id:
            if node.fields is not None:
                self._fail(node, "pipeline.invalid_shape", "A stage needs an `id`.")
            return None
        if first := self._seen.get(stage_id):
            message = f"The stage `{stage_id}` is at {first.path}:{first.line} too. Rename one."
            self._fail(node.at("id"), "pipeline.include_duplicate_stage", message)
            return None
        self._seen[stage_id] = node
        return stage_id

    def _used(self, entry: StageEntry, node: Node, stage_id: str) -> tuple[StageFile, Node] | None:
        stray = entry.model_fields_set - {"id", "uses"} - _BESIDE_USES - Wiring.model_fields.keys()
        # The older `completion` is wiring, and arrives here as a `verify` that nobody typed.
        for key in sorted(stray & node.keys.keys()):
            code = (
                "stage_wrapper_skill_rejected" if key == "skill" else "stage_uses_inline_conflict"
            )
            message = f"`{key}` cannot stand beside `uses`. Move it into {entry.uses}."
            self._report.error(node.key(key), f"pipeline.{code}", message)
        if (path := self._path(node.at("uses"), "pipeline.missing_stage")) is None:
            return None
        if (root := load(self._tree, path, self._report, "stage.load_error")) is None:
            return None
        legacy.check_dialect([root], self._report)
        root = legacy.modernised(self._filled(root), self._report)
        if (file := bind_stage_file(root, self._report)) is None:
            return None
        if file.id != stage_id and entry.id is not None:
            message = f"The id here is `{stage_id}`, and in {path} it is `{file.id}`. Use one."
            self._report.error(node.at("id"), "pipeline.stage_id_mismatch", message)
        return file, root

    def _path(self, reference: Node, code: str) -> str | None:
        """The file that `uses` or `local` names, if it is there."""
        written = reference.spelling or ""
        if (path := resolve(written, reference.path)) is None:
            self._fail(reference, code, f"`{written}` is outside the repository. Copy it in.")
            return None
        try:
            if self._tree.read(path) is not None:
                return path
            hint = suggestion(path, filter(names.is_yaml, self._tree.paths()))
            self._fail(reference, code, f"There is no file `{path}`.{hint}")
        except UnreadableError as error:
            self._fail(reference, code, f"`{path}` cannot be used. {error}")
        return None

    def _fail(self, at: Node, code: str, message: str) -> None:
        self.whole = False
        self._report.error(at, code, message)


def bind_stage_file(root: Node, report: Report) -> StageFile | None:
    file = bind(StageFile, root, report, lambda at: _stage_code(at, "stage"))
    if file is not None and file.id != (stem := names.stem(root.path)):
        message = f"The id must be the file's name, `{stem}`, not `{file.id}`."
        report.error(root.at("id"), "stage.id_filename_mismatch", message)
    return file


def _code(at: Location) -> str:
    return _PIPELINE_CODES.get(str(at[0]) if at else "", "pipeline.invalid_shape")


def _stage_code(at: Location, family: str) -> str:
    if family == "stage" and at and at[0] in Wiring.model_fields:
        return "stage.invalid_shape"
    if at and at[0] == "route" and "if" in at:
        return "pipeline.route_if_invalid"
    if at and at[0] == "secrets" and at[-1] == "name":
        return "stage.denied_secret"
    return _STAGE_CODES.get(str(at[0]) if at else "", f"{family}.invalid_shape")
