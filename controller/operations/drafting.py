"""Writing one YAML file of the catalog: it must be of its kind, and valid, to be proposed."""

import io
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from sfg.catalog import names, pack
from sfg.catalog.catalog import Catalog
from sfg.catalog.errors import NotFoundError, SfgError
from sfg.catalog.findings import Finding, Report
from sfg.catalog.text import listing, one_line
from sfg.catalog.tree import check_size, is_present, resolve, within
from sfg.catalog.trigger import check_trigger
from sfg.catalog.validation import validate
from sfg.controller.agents.caller import Caller
from sfg.controller.engine.machine.personal import THIS_MACHINE
from sfg.controller.operations.proposals import catalog_at, propose, seen_by
from sfg.controller.operations.working_tree import Overlaid
from sfg.controller.tools.tool import Arguments

Kind = Literal["pipeline", "stage", "task", "trigger"]
# GitHub runs whatever YAML is in there, under any name.
_WORKFLOWS = ".github/workflows"
_MOST_FINDINGS = 20


class NewFile(Arguments):
    path: str = Field(description="From the repository's root.")
    content: str = Field(description="The whole file, as YAML.")


class Revision(Arguments):
    content: str | None = Field(None, description="The whole new file, as YAML.")
    old_text: str | None = Field(None, description="In place of `content`: text that occurs once.")
    new_text: str | None = Field(None, description="What replaces `old_text`.")

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        given = (self.content is not None, bool(self.old_text), self.new_text is not None)
        if given not in ((True, False, False), (False, True, True)):
            raise ValueError("give `content`, or else `old_text` and `new_text`")
        return self

    def applied_to(self, text: str) -> str:
        if self.content is not None:
            return self.content
        old, new = (str(part).replace("\r\n", "\n") for part in (self.old_text, self.new_text))
        if (times := text.count(old)) != 1:
            raise SfgError(f"`old_text` must occur once in the file, and occurs {times} times.")
        return text.replace(old, new)


class Draft:
    """The catalog as a caller sees it, and one change to it."""

    def __init__(self, caller: Caller) -> None:
        self._caller, self.commit = caller, seen_by(caller)
        self.catalog = catalog_at(caller, self.commit)

    def text(self, path: str) -> str:
        """With plain line ends."""
        if (content := self.catalog.tree.read(path)) is None:
            raise NotFoundError(f"There is no file `{one_line(path)}` in the committed catalog.")
        try:
            return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
        except UnicodeDecodeError:
            raise SfgError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None

    def create(self, kind: Kind, new: NewFile) -> dict[str, Any]:
        if is_present(self.catalog.tree, path := inside(new.path)):
            raise SfgError(f"{path} is there already. Edit it, or choose another path.")
        if kind == "stage" and names.kind_of(path) != "stage":
            raise SfgError("A new stage's file is named ID.stage.yaml.")
        return self._propose(kind, path, new.content.encode(), "Add")

    def existing(self, kind: Kind, typed: str) -> str:
        """The path of a file of that kind."""
        path = inside(typed)
        if not is_present(self.catalog.tree, path):
            raise NotFoundError(f"There is no file `{one_line(path)}` in the committed catalog.")
        _check_kind(self.catalog, kind, path)
        return path

    def edit(self, kind: Kind, typed: str, revision: Revision) -> dict[str, Any]:
        path = self.existing(kind, typed)
        text = revision.applied_to(self.text(path) if revision.content is None else "")
        if b"\r\n" in (self.catalog.tree.read(path) or b""):  # Or every line would differ.
            text = text.replace("\r\n", "\n").replace("\n", "\r\n")
        return self._propose(kind, path, text.encode(), "Change")

    def _propose(self, kind: Kind, path: str, content: bytes, verb: str) -> dict[str, Any]:
        check_size(len(content))
        edited = Catalog(Overlaid(self.catalog.tree.project, {path: content}), THIS_MACHINE)
        _check_kind(edited, kind, path)
        # What is wrong elsewhere already must not hold up a change that has no part in it.
        known = {(f.path, f.code, f.message) for f in _findings(self.catalog, kind, path)}
        findings = [
            f
            for f in _findings(edited, kind, path)
            if f.path == path or (f.path, f.code, f.message) not in known
        ]
        if errors := [str(f) for f in findings if f.severity == "error"]:
            opening = f"Nothing was written. With this {path}:"
            raise SfgError("\n".join([opening, *errors[:_MOST_FINDINGS]]))
        proposed = propose(self._caller, {path: content}, f"{verb} the {kind} {path}", self.commit)
        return proposed | {"warnings": [str(finding) for finding in findings]}


def inside(typed: str) -> str:
    if (path := resolve(typed)) is None:
        raise SfgError(f"`{one_line(typed)}` is not a path inside the repository.")
    return path


def is_of_kind(catalog: Catalog, kind: Kind, path: str) -> bool:
    """A manifest's patterns may take in any YAML, so what is known to be other is ruled out."""
    name = path.rpartition("/")[2].lower()
    is_other = name in (*names.MANIFESTS, pack.HEADER) or within(path.lower(), _WORKFLOWS)
    if is_other or not names.is_yaml(path) or names.kind_of(path) not in (None, kind):
        return False
    if kind != "stage":
        in_pack = kind == "pipeline" and pack.pack_of(catalog.tree, path) and names.kind_of(path)
        return bool(in_pack) or path in catalog.files(kind)
    if names.kind_of(path) or (root := catalog.document(path, kind, Report())) is None:
        return names.kind_of(path) == kind
    keys = (root.fields or {}).keys()
    has_body = bool(keys & {"system_prompt", "run", "ask"})
    return has_body and "id" in keys and not keys & {"goal", "pipeline", "stages", "include"}


def _check_kind(catalog: Catalog, kind: Kind, path: str) -> None:
    if is_of_kind(catalog, kind, path):
        return
    rule = "It is ID.stage.yaml, or other YAML with an `id` and a `system_prompt`, `run` or `ask`"
    if kind != "stage":
        scan = catalog.manifest.catalog
        folders = listing(f"{root}/" for root in getattr(scan, f"{kind}s"))
        rule = f"It is named {getattr(scan.patterns, kind)}, under {folders or 'no folder'}"
    raise SfgError(f"{one_line(path)} cannot be a {kind}'s file. {rule}, outside {_WORKFLOWS}.")


def _findings(catalog: Catalog, kind: Kind, path: str) -> list[Finding]:
    """Of the file, and of those that a change to it can break."""
    report = Report()
    for other in catalog.files("trigger"):
        if root := catalog.document(other, "trigger", report):
            check_trigger(catalog, root, report)
    if kind == "trigger":
        return report.findings
    users = catalog.files("pipeline") if kind == "stage" else []
    return [*report.findings, *validate(catalog, [path, *users]).findings]
