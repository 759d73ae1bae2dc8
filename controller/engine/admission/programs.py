"""Whether this machine has the programs that a pipeline `requires`, and its hosts' clients."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from pathlib import Path

from sfg.catalog.manifest import Manifest
from sfg.catalog.stage import Requirement
from sfg.catalog.versions import Version, VersionRange, find_version
from sfg.controller.engine.attempts.host import deadline_in
from sfg.controller.engine.attempts.output import Excerpt
from sfg.controller.engine.attempts.processes import DeadlineError, Process

_ASK_MS = 10_000
# The few that do not know `--version`.
_OWN_WAY = {
    "go": "version",
    "java": "-version",
    "helm": "version",
    "openssl": "version",
    "ssh": "-V",
}


def first_unmet(needs: Iterable[Requirement], env: Mapping[str, str]) -> str | None:
    for need in needs:
        if (program := shutil.which(need.tool, path=env["PATH"])) is None:
            return f"The pipeline requires `{need.tool}`, which is not on PATH."
        if need.version is not None:
            found = version_of([program, _OWN_WAY.get(need.tool, "--version")], env)
            if found is None or not VersionRange.parse(need.version).allows(found):
                has = f"is {'.'.join(map(str, found))}" if found else "does not tell its version"
                return f"The pipeline requires `{need.tool}` {need.version}, and this one {has}."
    return None


def client_of(host: str, manifest: Manifest) -> list[str]:
    """The command that starts the host's client. Empty if it needs none."""
    usual = manifest.profile(host).program
    command = list(manifest.settings_of(host).command or filter(None, [usual]))
    return [str(Path(word).expanduser()) if word[:2] == "~/" else word for word in command]


def missing_client(host: str, manifest: Manifest) -> str | None:
    profile, command = manifest.profile(host), client_of(host, manifest)
    if profile.module and find_spec(profile.module) is None:
        return f"The host {host} needs the package {profile.module}: {profile.install}."
    in_the_project = command and "/" in command[0] and command[0][0] != "/"
    if command and not in_the_project and shutil.which(command[0]) is None:
        is_usual = command[0] == profile.program
        fix = profile.install if is_usual else f"install it, or correct `hosts.{host}.command`"
        return f"The host {host} needs `{command[0]}`, which is not on PATH: {fix}."
    return None


def version_of(argv: list[str], env: Mapping[str, str]) -> Version | None:
    output = Excerpt(4096, 4096)
    with contextlib.suppress(DeadlineError, OSError):
        Process(argv, Path(tempfile.gettempdir()), env).wait(output.write, deadline_in(_ASK_MS))
    return find_version(output.content().decode(errors="replace"))
