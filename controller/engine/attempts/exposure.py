"""What of this machine a sandboxed stage may read.

Credentials live in the home folder's dot files, under names that no list could keep up with. So
those are all left out, and the toolchains among them are put back.
"""

import os
import pwd
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import sfg.catalog
from sfg.catalog.hosts import PROFILES
from sfg.controller.engine.attempts import logins
from sfg.controller.engine.machine import personal

_TOOLCHAINS = (
    *(".asdf", ".bun", ".deno/bin", ".ghcup", ".jdks", ".nix-profile", ".nodenv", ".nvm", ".opam"),
    *(".pyenv", ".rbenv", ".rustup", ".rvm", ".sdkman", ".tool-versions", ".volta"),
    *(".config/mise", ".local/pipx", ".local/share/fnm", ".local/share/mise", ".local/share/pipx"),
    *(".local/share/pnpm", ".local/share/uv/python", ".local/share/uv/tools"),
)
# Shown only while they hold nothing like a credential. They name a team's package mirrors.
_PACKAGE_SETTINGS = (
    *(".cargo/config.toml", ".condarc", ".config/go/env", ".config/pip/pip.conf"),
    *(".config/uv/uv.toml", ".m2/settings.xml", ".npmrc", ".pip/pip.conf", ".yarnrc.yml"),
)
_CREDENTIAL = re.compile(rb"auth|token|passw|secret|://[^/\s]*@", re.IGNORECASE)
# Hidden wherever they really are: a dot file may be a link into a folder that is shown.
_CREDENTIALS = (
    *(".aws", ".azure", ".config/gcloud", ".config/gh", ".config/git/credentials", ".docker"),
    *(".git-credentials", ".gitconfig", ".gnupg", ".kube", ".netrc", ".pypirc", ".ssh"),
)
_POINT_TO_CREDENTIALS = (
    *("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE"),
    *("AZURE_CONFIG_DIR", "CLOUDSDK_CONFIG", "DOCKER_CONFIG", "GH_CONFIG_DIR", "GIT_CONFIG_GLOBAL"),
    *("GNUPGHOME", "GOOGLE_APPLICATION_CREDENTIALS", "KUBECONFIG", "NETRC", "RUNNER_TEMP"),
    *("SSH_AUTH_SOCK", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR"),
)
_SYSTEM = ("/run", "/var/run", "/var/tmp")
_NEEDED_OF_THE_SYSTEM = ("/run/current-system", "/run/wrappers")
# Go and Cargo download into their folders, which therefore must be the stage's own.
_NOT_DOCUMENTS = ("go", "snap")
_NOT_TOOLCHAINS = re.compile(r"PATH|HOME|SHELL|TMPDIR|GOPATH|CARGO_HOME|XDG_\w+")
_BESIDE_PROGRAMS = ("lib", "lib64", "libexec", "include", "pyvenv.cfg")


def home() -> Path:
    return Path.home().resolve()


def shown(env: Mapping[str, str], private: Iterable[Path]) -> Iterator[Path]:
    """What to put back of the folders that are left out. Any of it may not exist."""
    own = home()
    with suppress(OSError):
        yield from filter(_is_a_folder_of_documents, own.iterdir())
    yield from (own / name for name in _TOOLCHAINS)
    for file in (own / name for name in _PACKAGE_SETTINGS):
        with suppress(OSError):
            if file.is_file() and not _CREDENTIAL.search(file.read_bytes()):
                yield file
    for folder in _paths_in(env["PATH"]):
        yield from _installation(folder)
        with suppress(OSError):
            if any(map(folder.is_relative_to, private)):
                links = (entry for entry in folder.iterdir() if entry.is_symlink())
                for target in {Path(os.path.realpath(link)).parent for link in links}:
                    yield from _installation(target)
    for name, value in env.items():
        if not _NOT_TOOLCHAINS.fullmatch(name):
            yield from _paths_in(value)
    # The agent's own process is sfg's Python.
    yield from map(Path, (sys.prefix, sys.base_prefix, *sys.path[1:]))
    yield Path(sfg.catalog.__file__).resolve().parents[1]
    yield from (Path("/etc/resolv.conf").resolve(), *map(Path, _NEEDED_OF_THE_SYSTEM))


def _is_a_folder_of_documents(entry: Path) -> bool:
    """Of an entry of the home folder, which may be a link to one of its dot folders."""
    if entry.name.startswith(".") or entry.name in _NOT_DOCUMENTS or not entry.is_dir():
        return False
    real, own = Path(os.path.realpath(entry)), entry.parent
    inside = real.relative_to(own).parts if real.is_relative_to(own) else (entry.name,)
    return bool(inside) and not inside[0].startswith(".")


def _installation(programs: Path) -> Iterator[Path]:
    for folder in {programs, Path(os.path.realpath(programs))}:
        yield folder
        if "node_modules" in folder.parts:
            yield Path(*folder.parts[: folder.parts.index("node_modules") + 1])
        yield from (folder.parent / name for name in _BESIDE_PROGRAMS)


def hidden(checkouts: Iterable[Path]) -> Iterator[Path]:
    """What is covered up, wherever it would be seen."""
    yield from map(Path, _SYSTEM)
    homes = {home()}
    with suppress(KeyError):
        homes.add(Path(pwd.getpwuid(os.getuid()).pw_dir))  # Where ssh looks, whatever $HOME says.
    yield from (folder / name for folder in homes for name in _CREDENTIALS)
    for name in _POINT_TO_CREDENTIALS:
        yield from _paths_in(os.environ.get(name, ""))
    yield from (logins.folder(profile.login) for profile in PROFILES.values() if profile.login)
    yield from (personal.path().parent, personal.path())
    for folder in _paths_in(os.environ.get("CARGO_HOME", "")):
        yield from (folder / "credentials.toml", folder / "credentials")
    yield from (root / name for root in checkouts for name in (".env", ".env.local", ".envrc"))


def _paths_in(value: str) -> Iterator[Path]:
    return (Path(os.path.normpath(part)) for part in value.split(os.pathsep) if part[:1] == "/")
