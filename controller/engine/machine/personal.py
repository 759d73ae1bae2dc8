"""The user's own secrets and MCP servers: one private file, outside every repository."""

import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import Annotated, Any, Literal

import platformdirs
from pydantic import Field

from sfg.catalog.document import parse
from sfg.catalog.errors import SfgError
from sfg.catalog.findings import Report
from sfg.catalog.mcp import Machine, Server
from sfg.catalog.model import Model, bind
from sfg.catalog.providers import Variable
from sfg.catalog.tree import check_size
from sfg.gitstore.signing.seal import Keys

_CODE = "secrets.invalid_file"


class Personal(Model):
    secrets: dict[Variable, str] = Field(default_factory=dict)
    servers: Annotated[dict[str, Server], Field(alias="mcpServers", default_factory=dict)]


def path() -> Path:
    return platformdirs.user_config_path("sfg") / "secrets.json"


def load() -> Personal:
    """Read afresh each time, so that a long `sfg watch` sees what has just been set."""
    return _read()[0]


def _read() -> tuple[Personal, dict[str, Any]]:
    file, report = path(), Report()
    if not file.is_file() or not file.stat().st_size:
        return Personal.model_validate({}), {}
    check_size(file.stat().st_size)
    root = parse(str(file), file.read_bytes(), report, _CODE)
    personal = bind(Personal, root, report, _CODE) if root else None
    if root is None or personal is None or report.errors:
        # Only where: what is wrong there might quote a secret.
        first = report.errors[0]
        raise SfgError(
            f'{file}:{first.line}:{first.column}: This is not {{"secrets": {{"NAME": "value"}}, '
            '"mcpServers": {...}}, in UTF-8 and with each name once. Correct it.'
        )
    return personal, root.words()


def put(section: Literal["secrets", "mcpServers"], name: str, value: object) -> None:
    """Set an entry, or with None remove it."""
    file, content = path().resolve(), _read()[1]
    entries = (content.get(section) or {}) | {name: value}
    content[section] = {key: entry for key, entry in entries.items() if entry is not None}
    file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=file.parent, delete=False) as draft:
        json.dump(content, draft, indent=2, ensure_ascii=False)
    Path(draft.name).replace(file)


def variables() -> dict[str, str]:
    """Where every key and secret is looked up: the file, and then the environment."""
    return {**os.environ, **load().secrets}


def sealing_keys() -> Keys:
    return Keys.of(variables())


THIS_MACHINE = Machine(lambda: load().servers, lambda program: shutil.which(program) is not None)
