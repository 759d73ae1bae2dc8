"""The tools by which an agent hands in its work, or asks a person."""

from typing import Any

import msgspec
from msgspec.structs import replace

from sfg.catalog import limits
from sfg.catalog.plan import Stage
from sfg.catalog.schemas import embedded
from sfg.catalog.stage import JsonSchema
from sfg.controller.engine.attempts import envelopes
from sfg.controller.tools.files import Write, save
from sfg.controller.tools.tool import Tool, ToolContext, ToolError, tool
from sfg.gitstore.records import Question

UNANSWERED = "The stage waits for the operator. End your turn now: their answer will follow."
"""Stands in the conversation until the answer takes its place."""
_TEXT: JsonSchema = {"type": "string"}
_TEXTS: JsonSchema = {"type": "array", "items": _TEXT}
_SIMPLE_KINDS = ("free_text", "confirm")


@tool("write_stage_artifact", Write)
def write_stage_artifact(context: ToolContext, args: Write) -> str:
    """Save a report or another file with this attempt, outside the project. `path` is a name such
    as `plan.md`. Gives the path to list in the envelope's `artifacts`."""
    file = (context.artifacts / args.path.removeprefix(f"{context.artifact_prefix}/")).resolve()
    if context.artifacts not in file.parents or ".git" in file.relative_to(context.artifacts).parts:
        raise ToolError(f"An artifact must be inside {context.artifact_prefix}/. Give just a name.")
    if len(args.content.encode(errors="replace")) > limits.ARTIFACT_BYTES:
        raise ToolError(f"An artifact can be at most {limits.size(limits.ARTIFACT_BYTES)}.")
    save(file, args.content)
    return file.relative_to(context.run_folder).as_posix()


def _object(required: list[str], **properties: JsonSchema) -> JsonSchema:
    return {"type": "object", "required": required, "properties": properties}


def _envelope_schema(stage: Stage) -> JsonSchema:
    payload = embedded(stage.output_schema or {}, "/properties/payload")
    fields: dict[str, JsonSchema] = {
        "status": {"type": "string", "enum": ["success", "failure"]},
        "summary": {"type": "string", "description": "What was done, or why it was not."},
        "artifacts": _TEXTS,
        "payload": {"type": "object", "description": "Required on success.", **payload},
        "notes": _TEXT,
    }
    if stage.loop is not None:
        action = {"type": "string", "enum": ["continue", "send_back"]}
        fields["feedback_loop"] = _object(["action"], action=action, target=_TEXT)
    if any(check.items for check in stage.verify):
        attestation = _object(["check_id", "items"], check_id=_TEXT, items=_TEXTS)
        fields["checklist_attestations"] = {"type": "array", "items": attestation}
    return _object(["status", "summary", "artifacts"], **fields)


def _emit(context: ToolContext, fields: dict[str, Any]) -> str:
    try:
        envelopes.accept(fields, context.stage, context.shelf, context.exchanges)
    except envelopes.RefusedEnvelopeError as error:
        context.refusals.append(f"The envelope is refused. {error}")
        raise ToolError(context.refusals[-1]) from None
    context.emitted = fields
    return "Accepted. The stage is over: end your turn, and call no more tools."


emit_stage_envelope = Tool(
    "emit_stage_envelope",
    "End the stage and hand in its result. The first envelope that is accepted is final.",
    _envelope_schema,
    _emit,
)


def _question_schema(stage: Stage) -> JsonSchema:
    fields = {
        "kind": {"type": "string", "enum": list(stage.gate_kinds)},
        "message": _TEXT,
        "id": _TEXT,
    }
    if "artifact_backed" in stage.gate_kinds:
        fields["artifacts"] = _TEXTS | {"description": "For artifact_backed: what to review."}
    if "multi_question" in stage.gate_kinds:
        kind = {"type": "string", "enum": list(_SIMPLE_KINDS)}
        part = _object(["kind", "message"], kind=kind, message=_TEXT, id=_TEXT)
        fields["questions"] = {"type": "array", "items": part, "description": "For multi_question."}
    return _object(["kind"], **fields)


def _ask(context: ToolContext, fields: dict[str, Any]) -> str:
    try:
        envelopes.check_size(len(msgspec.json.encode(fields)))
        question = msgspec.convert({k: v for k, v in fields.items() if v is not None}, Question)
        paths = tuple(envelopes.artifact_path(name, context.shelf) for name in question.artifacts)
    except (msgspec.ValidationError, envelopes.RefusedEnvelopeError) as error:
        raise ToolError(f"The question is refused. {error}") from None
    parts = tuple(
        replace(part, id=part.id or f"q{n}") for n, part in enumerate(question.questions, 1)
    )
    name = question.id or f"prompt-{len(context.exchanges) + 1}"
    question = replace(question, id=name, artifacts=paths, questions=parts)
    if problem := _question_problem(question, context.stage):
        raise ToolError(f"The question is refused. {problem}")
    context.asked = question
    return UNANSWERED


def _question_problem(question: Question, stage: Stage) -> str | None:
    parts = question.questions
    if question.kind not in stage.gate_kinds:
        return f"This stage may ask only: {', '.join(stage.gate_kinds)}."
    if (question.kind == "multi_question") != bool(parts):
        return "multi_question, and no other kind, takes one or more `questions`."
    if not all(asked.message.strip() for asked in parts or [question]):
        return "Each question needs a `message`."
    if question.kind == "artifact_backed" and not question.artifacts:
        return "artifact_backed needs one or more `artifacts`."
    if any(part.kind not in _SIMPLE_KINDS or part.questions for part in parts):
        return "Each of `questions` is free_text or confirm."
    if len({part.id for part in parts}) < len(parts):
        return "Each of `questions` needs an id of its own."
    return None


ask_operator = Tool(
    "ask_operator",
    "Ask a person. The stage waits, perhaps for days, and you then get their answer.",
    _question_schema,
    _ask,
)
