"""A saved Terraform plan, and the digest by which an approval names it.

A plan file holds secrets in the clear, so it never enters git. The deploy makes the plan again, and
applies that file only if it does exactly what the approved one did.
"""

import hashlib
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from sfg.controller.devteam.given import Terraform, read_text
from sfg.controller.devteam.shell import Shell, StepFailedError

_WHAT_IT_DOES = ("resource_changes", "output_changes", "variables")


class Plan(NamedTuple):
    digest: str
    text: bytes
    changes: list[str]
    drifted: list[str]
    apply: list[str]
    """The command that applies this very file."""


@contextmanager
def planned(settings: Terraform, shell: Shell) -> Iterator[Plan]:
    program, quietly = [settings.program, f"-chdir={settings.working_dir}"], "-no-color"
    with tempfile.TemporaryDirectory() as folder:
        file = f"{folder}/plan"
        shell.env |= {"TF_DATA_DIR": folder, "TF_IN_AUTOMATION": "1", "TF_INPUT": "0"}
        shell.step(*program, "init", quietly)
        _need_lasting_state(read_text(Path(folder, "terraform.tfstate")), settings.workspace)
        if settings.workspace:
            shell.step(*program, "workspace", "select", settings.workspace)
        variables = (f"-var-file={name}" for name in settings.var_files)
        shell.step(*program, "plan", quietly, f"-out={file}", *variables)
        found = json.loads(shell.step(*program, "show", "-json", file, private=True))
        essence = json.dumps([found.get(key) for key in _WHAT_IT_DOES], sort_keys=True)
        yield Plan(
            digest=f"sha256:{hashlib.sha256(essence.encode()).hexdigest()}",
            text=shell.step(*program, "show", quietly, file, private=True),
            changes=list(_changes(found)),
            drifted=[entry["address"] for entry in found.get("resource_drift", ())],
            apply=[*program, "apply", quietly, file],
        )
    del shell.env["TF_DATA_DIR"]


def _changes(plan: dict[str, Any]) -> Iterator[str]:
    for entry in plan.get("resource_changes", ()):
        if (actions := entry["change"]["actions"]) != ["no-op"]:
            yield f"{' and '.join(actions)} {entry['address']}"
        elif "previous_address" in entry or "importing" in entry["change"]:
            yield f"take over {entry['address']}"
    for name, change in plan.get("output_changes", {}).items():
        if change["actions"] != ["no-op"]:
            yield f"{' and '.join(change['actions'])} output.{name}"


def _need_lasting_state(initialised: str, workspace: str | None) -> None:
    backend = json.loads(initialised or "{}").get("backend") or {"type": "local", "config": {}}
    key = "path" if workspace in (None, "default") else "workspace_dir"
    if backend["type"] == "local" and not Path(backend["config"].get(key) or "").is_absolute():
        raise StepFailedError(
            "Terraform would keep its state in a worktree that goes when the run ends. "
            f"Give it a remote backend, or a local one with an absolute `{key}`."
        )
