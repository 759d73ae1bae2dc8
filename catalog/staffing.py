"""Who does each stage or workstream, and whether what an agent is to be given can be had."""

from typing import NamedTuple

from sfg.catalog import briefs, mcp, placement, writes
from sfg.catalog.findings import Report
from sfg.catalog.gather import Written
from sfg.catalog.manifest import Manifest
from sfg.catalog.pack import Pack
from sfg.catalog.pipeline import PipelineFile
from sfg.catalog.plan import Stage
from sfg.catalog.tree import FileTree, UnreadableError


class Sources(NamedTuple):
    """All that a pipeline is compiled against, besides its own file."""

    tree: FileTree
    manifest: Manifest
    machine: mcp.Machine
    pack: Pack | None = None

    @property
    def pack_folder(self) -> str | None:
        return self.pack.folder if self.pack else None


def staff(written: Written, header: PipelineFile, sources: Sources, report: Report) -> None:
    """Settle who does the stage, or each of its workstreams."""
    if written.stage.kind == "agent" and written.stage.project_context is None:
        written.update(project_context=sources.manifest.project_context or None)
    stage, streams = written.stage, {}
    if not stage.workstreams and stage.kind == "agent":
        placement.place(written, header, sources.manifest, report)
        _equip(written, sources, report)
    for name, workstream in stage.workstreams.items():
        leg = Written(stage, written.entry, written.body)
        leg.update(workstream=name, workstreams={}, writes=_fence(stage, name))
        if stage.kind == "agent":
            leg.update(role=workstream.role or stage.role or name)
            staff(leg, header, sources, report)
        streams[name] = leg.stage.as_stream()
    if streams:
        written.update(streams=streams)


def _fence(stage: Stage, workstream: str) -> tuple[str, ...] | None:
    """What it owns, and then what the stage's `writes` opens to all."""
    if (own := stage.workstreams[workstream].paths) is None:
        return stage.writes
    others = (
        p for name, w in stage.workstreams.items() if name != workstream for p in w.paths or ()
    )
    return (*writes.share(own, others), *(stage.writes or ()))


def _equip(written: Written, sources: Sources, report: Report) -> None:
    """Check that what an agent is to be given can be had."""
    stage, tree = written.stage, sources.tree
    key = "role"
    try:
        for host in [stage.agent, *(placed.host for placed in stage.hosts)] if stage.role else ():
            briefs.role_brief(tree, str(stage.role), str(host), sources.pack_folder)
        key = "templates"
        for name in stage.all_templates:
            briefs.template(tree, name, sources.pack_folder)
        if stage.project_context:
            key = "project_context"
            briefs.project_notes(tree)
    except UnreadableError as error:
        at, advice = written.body.at(key), ""
        if key == "role" and stage.workstream and stage.role != written.body.at("role").spelling:
            at = written.body.at("workstreams", stage.workstream, "role")
            advice = f" Or give `{stage.workstream}` another `role`."
        report.error(at, f"stage.invalid_{key}", f"{error}{advice}")
    if stage.mcp:
        named = (written.entry if written.entry.child("mcp") else written.body).at("mcp")
        mcp.check_servers(named.items or [named], tree, sources.machine, report)
