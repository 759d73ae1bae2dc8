"""`make docs`: write the reference pages from the code."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import typer.main

from sfg.catalog import connections, datasets, editor, limits
from sfg.catalog.reasons import Reason
from sfg.catalog.scenario import Scene
from sfg.catalog.trigger import WebhookConfig
from sfg.catalog.trigger_github import GitHubConfig
from sfg.catalog.trigger_mail import MailConfig
from sfg.controller.cli.main import app

DOCS = Path(__file__).resolve().parent.parent / "docs"
LIMITS = {
    "A catalog file": limits.size(limits.FILE_BYTES),
    "An eval's dataset": limits.size(limits.DATASET_BYTES),
    "A catalog file's values, with aliases expanded": f"{limits.EXPANDED_VALUES:,}",
    "Nesting, in a file or an envelope": limits.NESTING,
    "The values that a schema's references fill in": f"{limits.SCHEMA_VALUES:,}",
    "Depth of includes": limits.INCLUDE_DEPTH,
    "A pipeline's stages": f"{limits.STAGES:,}",
    "An envelope": limits.size(limits.ENVELOPE_BYTES),
    "An artifact": limits.size(limits.ARTIFACT_BYTES),
    "An attempt's artifacts": (
        f"{limits.ARTIFACT_FILES:,} files, {limits.size(limits.ARTIFACTS_BYTES)}"
    ),
    "An attempt's kept files": f"{limits.KEPT_FILES:,} files, {limits.size(limits.KEPT_BYTES)}",
    "Files from `setup` or `copy` that git does not ignore": f"{limits.UNIGNORED_LOCAL_FILES:,}",
}
# What the files' own schemas leave open, and the files that have no schema.
OTHER_KEYS = {
    "The config of a GitHub trigger": GitHubConfig,
    "The config of an e-mail trigger": MailConfig,
    "The config of a webhook trigger": WebhookConfig,
    "The config of a connection": connections.Settings,
    "A case in a dataset": datasets.Case,
    "The input of a case for an agent": datasets.Scenario,
    "An attempt in a simulation": Scene,
}
Schema = dict[str, Any]


def table(header: tuple[str, ...], rows: list[tuple[object, ...]]) -> Iterator[str]:
    yield from (f"| {' | '.join(header)} |", "|---" * len(header) + "|")
    for row in rows:
        cells = (" ".join(str(cell).split()).replace("|", r"\|") for cell in row)
        yield f"| {' | '.join(cells)} |"
    yield ""


def reasons() -> Iterator[str]:
    yield from ("# Reasons and limits", "")
    yield "A run, a stage or an attempt has a `reason` for scripts, and a `message` for people."
    yield ""
    yield from table(("Reason", "What to do"), [(f"`{r}`", r.advice) for r in sorted(Reason)])
    yield from ("## Limits", "")
    yield from table(("Of", "Refused past"), list(LIMITS.items()))
    head, tail = limits.size(limits.LOG_HEAD_BYTES), limits.size(limits.LOG_TAIL_BYTES)
    yield f"Output has no limit. A stored log keeps the first {head} and the last {tail}, and a"
    yield f"check's evidence {limits.size(limits.EVIDENCE_BYTES)} of the two ends."


def commands() -> Iterator[str]:
    yield from ("# Every command", "")
    yield "`sfg [-C DIR] VERB`. [Command line](cli.md) has the exit codes and the JSON."
    yield ""
    yield from _command("sfg", typer.main.get_command(app))


def _command(name: str, command: Any) -> Iterator[str]:
    below = getattr(command, "commands", {})
    if not below or (name != "sfg" and command.invoke_without_command):
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        options = [p for p in command.params if p not in arguments and not p.hidden]
        flags = ["[--json]"] * any(option.opts == ["--json"] for option in options)
        yield from (f"## {name}", "")
        yield from (f"`{' '.join([name, *map(_argument, arguments), *flags])}`", "")
        yield from (" ".join((command.help or "").split()), "")
        rows: list[tuple[object, ...]] = [(f"`{_named(p)}`", p.help) for p in arguments if p.help]
        rows += [(f"`{_option(p)}`", p.help or "") for p in options if p.opts != ["--json"]]
        yield from table(("Takes", "Meaning"), rows) if rows else ()
    for verb in sorted(below):
        if not below[verb].hidden:
            yield from _command(f"{name} {verb}", below[verb])


def _named(argument: Any) -> str:
    return str(argument.metavar or argument.name.upper())


def _argument(argument: Any) -> str:
    named = _named(argument) + "…" * (argument.nargs == -1)
    return named if argument.required else f"[{named}]"


def _option(option: Any) -> str:
    value = "|".join(getattr(option.type, "choices", ())) or option.metavar or option.name.upper()
    return ", ".join(option.opts) + ("" if option.is_flag else f" {value}")


def formats() -> Iterator[str]:
    yield from ("# Every key", "")
    yield "The keys of each kind of file. `sfg schema KIND` prints the same as a JSON Schema, and"
    yield "[How files are read](requests.md#how-files-are-read) has the rules that they share."
    yield ""
    parts: dict[str, Schema] = {}
    files = {f"The {kind} file": (kind, editor.json_schema(kind)) for kind in editor.FORMATS}
    others = {title: ("other", editor.schema_of(model)) for title, model in OTHER_KEYS.items()}
    for title, (kind, schema) in (files | others).items():
        for name, part in list(schema.get("$defs", {}).items()):
            if parts.get(name, part) != part:  # Another format has another part of that name.
                schema = _renamed(schema, name, kind.title() + name)
        parts |= schema.get("$defs", {})
        yield from _keys(f"## {title}", schema)
    yield from ("## Their parts", "")
    for name in sorted(parts):
        yield from _keys(f"### {name}", parts[name])


def _renamed(schema: Schema, old: str, new: str) -> Schema:
    renamed: Schema = json.loads(json.dumps(schema).replace(f'$defs/{old}"', f'$defs/{new}"'))
    renamed["$defs"][new] = renamed["$defs"].pop(old)
    return renamed


def _keys(heading: str, schema: Schema) -> Iterator[str]:
    yield from (heading, "")
    if said := schema.get("description"):
        yield from (" ".join(said.split()), "")
    rows: list[tuple[object, ...]] = [
        (f"`{key}`", _type(field), _default(key, schema), field.get("description", ""))
        for key, field in schema.get("properties", {}).items()
        if list(field) != ["description"]  # Notes, such as `name`, have no type.
    ]
    yield from table(("Key", "Type", "Default", "Meaning"), rows) if rows else (_type(schema), "")


def _default(key: str, schema: Schema) -> str:
    if key in schema.get("required", ()):
        return "Required"
    value = schema["properties"][key].get("default")
    return "" if value in (None, [], {}) else f"`{json.dumps(value)}`"


def _type(field: Schema) -> str:
    if name := field.get("$ref", "").rpartition("/")[2]:
        return f"[{name}](#{name.lower()})"
    if choices := field.get("enum") or ("const" in field and [field["const"]]):
        return ", ".join(f"`{choice}`" for choice in choices)
    if forms := field.get("anyOf") or field.get("oneOf"):
        names = dict.fromkeys(_type(form) for form in forms if form.get("type") != "null")
        *ones, last = names
        if ones and last in (f"list of {' or '.join(ones)}", f"list of ({' or '.join(ones)})"):
            return f"{' or '.join(ones)}, or a list"
        return " or ".join(names)
    if field.get("type") == "array":
        item = _type(field.get("items", {}))
        return f"list of ({item})" if " or " in item or ", " in item else f"list of {item}"
    values = [field.get("additionalProperties"), *field.get("patternProperties", {}).values()]
    if inner := next((value for value in values if isinstance(value, dict) and value), None):
        return f"map of {_type(inner)}"
    return {"string": "text", "object": "map"}.get(kind := field.get("type", "anything"), kind)


PAGES: dict[str, Callable[[], Iterator[str]]] = {
    "reasons.md": reasons,
    "commands.md": commands,
    "formats.md": formats,
}


def pages() -> dict[Path, str]:
    return {
        DOCS / name: "\n".join(["<!-- Written by `make docs`. -->", *write()]).rstrip() + "\n"
        for name, write in PAGES.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
