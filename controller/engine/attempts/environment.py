"""A stage's environment is built, never inherited. What is kept from it is kept from git too."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from sfg.catalog.hosts import PROFILES, installed_profile
from sfg.catalog.manifest import Manifest
from sfg.catalog.plan import Plan
from sfg.catalog.providers import WELL_KNOWN
from sfg.catalog.reasons import Reason
from sfg.catalog.stage import Grant
from sfg.controller.engine.attempts import logins
from sfg.controller.engine.attempts.host import AttemptError
from sfg.controller.engine.machine import personal
from sfg.gitstore import redaction
from sfg.gitstore.files import files_in
from sfg.gitstore.objects import Identity
from sfg.gitstore.redaction import Redactor
from sfg.gitstore.repository import Repository
from sfg.gitstore.signing.seal import Keys
from sfg.gitstore.snapshots import matching

_PASSED = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|TERM|TMPDIR|TZ|LANG|LANGUAGE|LC_\w+|CI|NO_COLOR"
    r"|(?i:(http|https|all|no)_proxy)"
    r"|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS|GIT_SSL_CAINFO|PIP_CERT"
    r"|(JAVA|CARGO|RUSTUP|ANDROID|PNPM|VOLTA)_HOME|GO(ROOT|PATH)|(PYENV|RBENV|DOTNET)_ROOT|NVM_DIR"
    r"|XDG_(CACHE|CONFIG|DATA)_HOME|LD_LIBRARY_PATH"
)
_ALWAYS_SECRET = ("SFG_PUSH_TOKEN", "GITHUB_TOKEN", "GH_TOKEN")
_SECRET_SETTING = re.compile(
    r"""^\s*(?:export\s+)?\w*(?:KEY|TOKEN|SECRET\w*|PASS|PASSWORD)\s*=\s*["']?([^\s"']+)""",
    re.MULTILINE | re.IGNORECASE,
)
# A development password such as `postgres` is also a word that the code and the logs need.
_PLAIN_WORD = re.compile(r"[a-z]{1,15}")
_SETTINGS_FILE_BYTES = 64 * 1024


def base_environment(author: Identity) -> dict[str, str]:
    return {
        "PATH": os.defpath,
        **{name: value for name, value in os.environ.items() if _PASSED.fullmatch(name)},
        **dict.fromkeys(("GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"), author.name),
        **dict.fromkeys(("GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"), author.email),
        "GIT_TERMINAL_PROMPT": "0",
    }


def granted(grants: Iterable[Grant], scratch: Path) -> dict[str, str]:
    """The variables that a stage's `secrets` add."""
    variables = {}
    for grant in grants:
        if not (value := personal.variables().get(grant.name)):
            raise AttemptError(Reason.MISSING_SECRET, f"The secret {grant.name} is not set.")
        if grant.name == "GITHUB_TOKEN":
            variables["GIT_ASKPASS"] = str(_askpass(scratch, value))
        if grant.name != "GITHUB_TOKEN" or grant.delivery == "env":
            variables[grant.name] = value
    return variables


def _askpass(scratch: Path, token: str) -> Path:
    program = scratch / "askpass"
    program.touch(0o700)
    program.write_text(
        '#!/bin/sh\ncase "$1" in\n  Username*) echo x-access-token ;;\n'
        f"  *) printf '%s\\n' {shlex.quote(token)} ;;\nesac\n"
    )
    return program


def known_secrets(repo: Repository, manifest: Manifest, plan: Plan | None = None) -> Redactor:
    """Every secret that a stage could come by and that sfg can know of."""
    own, values = personal.load(), personal.variables()
    hosts = {stage.agent or "" for stage in (plan.agents if plan else ())}
    sign_ins = [profile.login for profile in PROFILES.values() if profile.login]
    keys = [
        *_ALWAYS_SECRET,
        *own.secrets,
        *(name for provider in WELL_KNOWN.values() for name in provider.key_envs),
        *(provider.key_env for provider in manifest.providers.values() if provider.key_env),
        *(login.token_env for login in sign_ins if login.token_env),
        *(name for settings in manifest.hosts.values() for name in settings.secrets),
        *(name for receiver in manifest.notify for name in receiver.secrets),
    ]
    proxies = " ".join(value for name, value in os.environ.items() if "proxy" in name.lower())
    lent = (login for host in hosts if (p := installed_profile(host)) and (login := p.login))
    presumed = [
        *(values.get(name, "") for name in keys),
        *Keys.of(values).secrets,
        *redaction.credentials_in(proxies),
        *_in_copied_files(repo, manifest),
        *(secret for login in lent for secret in logins.secrets(login)),
    ]
    grants = (grant for stage in (plan.stages if plan else ()) for grant in stage.secrets)
    return Redactor(
        [
            *(values.get(grant.name, "") for grant in grants),
            *redaction.git_credentials(repo.git),
            # Local servers take placeholder keys such as `none` or `ollama`.
            *(secret for secret in presumed if len(secret) >= redaction.SHORTEST_CERTAIN),
        ]
    )


def _in_copied_files(repo: Repository, manifest: Manifest) -> Iterator[str]:
    """The values that `.env` and its kind give to names that sound like secrets."""
    if (root := repo.checkout) is None:
        return
    for path in matching(root, manifest.worktree.copies):
        files = [path] if (root / path).is_file() else files_in(root, path)
        for file in (root / name for name in files):
            if file.stat().st_size <= _SETTINGS_FILE_BYTES and os.access(file, os.R_OK):
                text = file.read_text("utf-8-sig", errors="replace")
                found = (*_SECRET_SETTING.findall(text), *redaction.credentials_in(text))
                yield from (value for value in found if not _PLAIN_WORD.fullmatch(value))
