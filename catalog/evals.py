"""An eval with its target and its cases, and all that is wrong with them."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from sfg.catalog import agent_builtins, datasets, grants, names
from sfg.catalog.agent import id_at
from sfg.catalog.catalog import Catalog
from sfg.catalog.dataset_csv import with_numbers
from sfg.catalog.datasets import Case, Row, Scenario
from sfg.catalog.document import Node
from sfg.catalog.eval_file import MOST_GRADERS, EvalFile, EvalHeader
from sfg.catalog.eval_graders import GRADERS, AnyGrader
from sfg.catalog.eval_paths import found_at
from sfg.catalog.eval_stage import TriedStage, resolve_stage
from sfg.catalog.findings import Report
from sfg.catalog.mcp import Machine
from sfg.catalog.model import bind
from sfg.catalog.payloads import mismatches, scalars_wanted_as_text
from sfg.catalog.text import count, listing, one_line, suggestion
from sfg.catalog.tree import UnreadableError, resolve

_SHAPE = "eval.invalid_shape"
_FOR_ONE_KIND = {
    "schema": "stage",
    **dict.fromkeys(("tool_calls", "conversation_check", "goal_reached"), "agent"),
}


class Eval(NamedTuple):
    path: str
    file: EvalFile
    dataset: str
    cases: list[Case]
    """For an agent, each `input` fits `Scenario`."""
    stage: TriedStage | None


def eval_paths(catalog: Catalog) -> list[str]:
    return [path for path in catalog.paths if names.kind_of(path) == "eval"]


def check_eval(catalog: Catalog, root: Node, report: Report) -> EvalFile | None:
    found = read_eval(catalog, root, report)
    return found.file if found else None


def read_eval(
    catalog: Catalog, root: Node, into: Report, machine: Machine | None = None
) -> Eval | None:
    """None after reporting every reason why it cannot run."""
    report = Report()
    found = _read(catalog, root, report, machine)
    into.absorb(report)
    return None if report.errors else found


def _read(catalog: Catalog, root: Node, report: Report, machine: Machine | None) -> Eval | None:
    if (file := _bind(root, report)) is None:
        return None
    _check_name(catalog, file, root, report)
    _check_rules(file, root, report)
    stage = None
    if file.target.kind == "stage":
        stage = resolve_stage(catalog, file.target, root.at("target"), report, machine)
        if stage and not stage.definition.output_schema:
            for node in (n for n in root.items_of("graders") if n.at("type").spelling == "schema"):
                report.error(node, _SHAPE, f"`{stage.id}` has no output schema to check against.")
    else:
        _check_agent(catalog, root.at("target", "agent"), report)
    if (dataset := resolve(file.dataset, root.path)) is None or not names.is_dataset(dataset):
        message = f"`dataset` must be a file in the repository: {listing(names.DATASETS)}."
        report.error(root.at("dataset"), datasets.INVALID, message)
        return None
    if (content := _content(catalog, dataset, root.at("dataset"), report)) is None:
        return None
    rows = datasets.read_cases(dataset, content, report)
    if file.target.kind == "agent":
        cases = [_as_scenario(file, row, report) for row in rows]
    else:
        cases = [_as_stage_input(stage, row, report) for row in rows]
    for grader, node in zip(file.graders, root.items_of("graders"), strict=True):
        _check_cases_serve(grader, cases, node, report)
    return Eval(root.path, file, dataset, cases, stage)


def _bind(root: Node, report: Report) -> EvalFile | None:
    """Each grader is bound alone, so that its faults are told in the terms of its own type."""
    if root.fields is None:
        report.error(root, _SHAPE, "An eval is a mapping, with `id`, `target` and more.")
        return None
    rest = {key: node for key, node in root.fields.items() if key != "graders"}
    header = bind(EvalHeader, root.with_fields(rest), report, _SHAPE)
    graders = [_bind_grader(node, report) for node in root.items_of("graders")]
    if not 1 <= len(graders) <= MOST_GRADERS:
        message = f"`graders` must be a list of 1 to {MOST_GRADERS}, each with `id` and `type`."
        report.error(root.at("graders"), _SHAPE, message)
    if header is None or not graders or None in graders:
        return None
    given = header.model_fields_set | {"graders"}
    return EvalFile.model_construct(given, **dict(header), graders=tuple(filter(None, graders)))


def _bind_grader(node: Node, report: Report) -> AnyGrader | None:
    kind = str(node.at("type").spelling) if node.child("type") else ""
    if kind not in GRADERS:
        message = f"A grader's `type` is one of {listing(GRADERS)}.{suggestion(kind, GRADERS)}"
        report.error(node.at("type"), _SHAPE, message)
        return None
    for test in (*node.items_of("checks"), *node.items_of("args"), *node.items_of("final_reply")):
        if test.at("op").spelling in ("equals", "not_equals") and not test.child("value"):
            report.error(test, _SHAPE, f"`{test.at('op').spelling}` needs a `value`.")
    return bind(GRADERS[kind], node, report, _SHAPE)


def _check_name(catalog: Catalog, file: EvalFile, root: Node, report: Report) -> None:
    if file.id != (stem := names.stem(root.path)):
        message = f"The id `{file.id}` must be the file's name, `{stem}`. Change one of them."
        report.error(root.at("id"), "eval.id_mismatch", message)
    if others := [p for p in eval_paths(catalog) if names.stem(p) == stem and p != root.path]:
        message = f"The eval id `{stem}` is in {listing(others)} too. Rename one."
        report.error(root.at("id"), "eval.duplicate_id", message)


def _check_rules(file: EvalFile, root: Node, report: Report) -> None:
    rules, kind, seen = file.conversation, file.target.kind, set()
    for grader, node in zip(file.graders, root.items_of("graders"), strict=True):
        if grader.id in seen:
            report.error(node.at("id"), _SHAPE, f"Two graders are called `{grader.id}`.")
        seen.add(grader.id)
        if grader.type == "tool_calls":
            _check_tool_names(grader.must_not_call or (), node.at("must_not_call"), report)
            _check_tool_names(grader.must_ask_first, node.at("must_ask_first"), report)
        if _FOR_ONE_KIND.get(grader.type, kind) != kind:
            message = (
                f"`{grader.type}` is only for a target of `kind: {_FOR_ONE_KIND[grader.type]}`."
            )
            report.error(node.at("type"), _SHAPE, message)
    if kind == "stage" and root.child("conversation"):
        report.error(root.key("conversation"), _SHAPE, "A stage has no `conversation`. Remove it.")
    if rules.tools == "real" and not rules.allow_real_tools:
        message = (
            "`tools: real` lets the agent change things. To mean it, `allow_real_tools: true`."
        )
        report.error(root.at("conversation", "tools"), _SHAPE, message)
    for number, grant in enumerate(rules.read_only_tools):
        is_known = grant in grants.BUILTIN_TOOLS or grants.operation_of(grant)
        if (is_known or grants.callee_of(grant)) and not grants.only_reads(grant):
            message = f"`{grant}` does more than read. Mock it, or use `tools: real`."
            report.error(root.at("conversation", "read_only_tools", number), _SHAPE, message)


def _check_tool_names(tools: Iterable[str], node: Node, report: Report) -> None:
    """A ban on a misspelt tool would always be kept. An MCP server's tools are not known here."""
    known = [*grants.BUILTIN_TOOLS, *map(grants.own_grant, [*grants.OPERATIONS, "*"])]
    for number, tool in enumerate(map(grants.meant_by, tools)):
        if tool not in known and (tool.isalnum() or re.match("(sfg|stageflow)[._]", tool)):
            message = f"There is no tool `{one_line(tool, 80)}`.{suggestion(tool, known)}"
            report.warn(node.at(number), "eval.unknown_tool", message)


def _check_agent(catalog: Catalog, written: Node, report: Report) -> None:
    known = [*filter(None, map(id_at, catalog.paths)), *agent_builtins.IDS]
    if (name := str(written.spelling)) not in known:
        hint = suggestion(name, known) or f" Its file would be agents/{one_line(name)}.agent.yaml."
        report.error(written, "eval.invalid_target", f"There is no agent `{one_line(name)}`.{hint}")


def _content(catalog: Catalog, path: str, written: Node, report: Report) -> bytes | None:
    try:
        content = catalog.tree.read(path)
    except UnreadableError as error:
        report.error(written, datasets.INVALID, f"{path} cannot be used. {error}")
        return None
    if content is None:
        hint = suggestion(path, filter(names.is_dataset, catalog.paths))
        report.error(written, datasets.INVALID, f"The repository has no file {path}.{hint}")
    return content


def _as_scenario(file: EvalFile, row: Row, report: Report) -> Case:
    """An input that is only a message, or a list of them, is a script."""
    node, rules = row.node.at("input"), file.conversation
    written = node if node.fields is not None else node.with_fields({"script": node})
    if (scenario := bind(Scenario, written, report, datasets.INVALID)) is None:
        return row.case
    _check_tool_names(scenario.tool_mocks, node, report)
    for key in ("tools", "forbidden_tools"):
        _check_tool_names(datasets.tools_expected(row.case.expected, key), row.node, report)
    if scenario.is_simulated(rules.mode):
        if not (scenario.goal or scenario.opening):
            message = "A simulated user needs `input.goal` or `input.opening`."
            report.error(node, datasets.INVALID, message)
    elif not 1 <= len(scenario.script) <= datasets.MOST_MESSAGES:
        message = f"`input.script` must have 1 to {datasets.MOST_MESSAGES} messages."
        report.error(node, datasets.INVALID, message)
    elif len(scenario.script) > rules.max_turns:
        message = f"Only {rules.max_turns} of these messages are sent. Raise `max_turns` for more."
        report.warn(node, "eval.script_cut", message)
    fields = scenario.model_dump(mode="json", exclude_unset=True)
    return row.case.model_copy(update={"input": fields})


def _as_stage_input(stage: TriedStage | None, row: Row, report: Report) -> Case:
    node = row.node.at("input")
    if node.fields is None:
        message = "For a stage, `input` is an object. In a CSV file, name columns `input.KEY`."
        report.error(node, datasets.INVALID, message)
    if stage is None or node.fields is None or (schema := stage.definition.input_schema) is None:
        return row.case
    value = node.data(scalars_wanted_as_text(schema, node))
    if names.is_spreadsheet(node.path):
        value = with_numbers(value, schema)
    for problem in mismatches(schema, value, "input"):
        report.error(node, datasets.INVALID, f"The case does not fit `{stage.id}`: {problem}.")
    return row.case.model_copy(update={"input": value})


def _check_cases_serve(grader: AnyGrader, cases: list[Case], node: Node, report: Report) -> None:
    """A misspelt path would otherwise pass every case, with nothing to look for."""
    if grader.type == "reference":
        places = [grader.expected]
    elif grader.type == "goal_reached":
        places = ["input.goal", "expected.outcome"]
    else:
        return
    lacking = [c.id for c in cases if not any(found_at(dict(c), place) for place in places)]
    is_optional = grader.type == "reference" and grader.mode == "each_mentioned"
    if lacking and not (is_optional and len(lacking) < len(cases)):
        ids = listing((one_line(name, 40) for name in lacking), 5)
        message = f"`{'` or `'.join(places)}` is missing from {count(len(lacking), 'case')}: {ids}."
        tell = report.error if len(lacking) == len(cases) else report.warn
        tell(node.at("expected"), "eval.expected_missing", message)
