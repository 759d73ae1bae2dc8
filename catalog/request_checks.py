"""Whether a task is sound, and whether it and its request fit their pipeline."""

from sfg.catalog.document import Node
from sfg.catalog.findings import Report
from sfg.catalog.model import bind
from sfg.catalog.payloads import mismatches, scalars_wanted_as_text
from sfg.catalog.plan import Plan
from sfg.catalog.request import Request, Task, TaskFile
from sfg.catalog.text import suggestion


def read_task(root: Node, report: Report) -> Task | None:
    task = bind(TaskFile, root, report, "task.invalid_shape")
    return checked_binding(task, root, report) if task else None


def checked_binding(task: Task, node: Node, report: Report) -> Task:
    if task.checkout and task.repository:
        message = "A task has `checkout` or `repository`, not both."
        report.error(node.key("checkout"), "task.binding_conflict", message)
    if task.repository and not task.ref:
        message = "`repository` needs a `ref`."
        report.error(node.key("repository"), "task.repository_ref_required", message)
    if task.ref and not task.repository:
        message = "`ref` needs a `repository`. To choose the code, use the request's `base`."
        report.error(node.key("ref"), "task.ref_without_repository", message)
    if task.repository and (task.repository.count("/") != 1 or ":" in task.repository):
        message = "`repository` must be owner/name, not a URL or a path."
        report.error(node.at("repository"), "task.repository_invalid", message)
    return task


def fit_input(task: Task, node: Node, plan: Plan, report: Report) -> Task:
    """The task, with its input read as the entry stages' schemas want it, and checked."""
    entries = [(s.id, s.input_schema) for s in plan.stages if not s.parents and s.input_schema]
    value = task.input
    if not any(mismatches(schema, value, "input") for _, schema in entries):
        return task
    if value and (written := node.child("input")):
        as_text = (scalars_wanted_as_text(schema, written) for _, schema in entries)
        value = written.data(set().union(*as_text))
    fix = "" if value else " Give the task an `input`, or use `--input KEY=VALUE`."
    for stage_id, schema in entries:
        for problem in mismatches(schema, value, "input"):
            message = f"The task does not fit the stage `{stage_id}`: {problem}.{fix}"
            report.error(node.at("input"), "task.invalid_shape", message)
    return Task.model_construct(**{**dict(task), "input": value})


def check_stage_names(request: Request, node: Node, plan: Plan, report: Report) -> None:
    named = [(name, node.at("allow_stages", i)) for i, name in enumerate(request.allow_stages)]
    for name, at in [*named, (request.until, node.at("until"))]:
        if name is not None and name not in plan.by_id:
            message = f"`{plan.id}` has no stage `{name}`.{suggestion(name, plan.by_id)}"
            report.error(at, "request.unknown_stage", message)
    for name, at in named:
        if name in plan.by_id and plan.by_id[name].approval:
            message = f"`{name}` has an `approval`, so only its gate can grant it."
            report.warn(at, "request.grant_unused", message)
    if (last := plan.by_id.get(request.until or "")) and last.on_call:
        message = f"`{last.id}` is on call, and may never run. Name another stage to stop after."
        report.error(node.at("until"), "request.unknown_stage", message)
