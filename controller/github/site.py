"""Which repository on which GitHub this is, and the token for it."""

import os
import re
from typing import NamedTuple

from sfg.catalog.errors import SfgError
from sfg.catalog.manifest import Manifest
from sfg.catalog.trigger_github import USUAL_TOKEN
from sfg.controller.engine.machine import personal
from sfg.gitstore.addresses import GITHUB, host_and_path
from sfg.gitstore.repository import Repository

PUSH_TOKEN = "SFG_PUSH_TOKEN"
_TOKENS = (PUSH_TOKEN, USUAL_TOKEN, "GH_TOKEN")
_GITHUB_COM = "https://api.github.com"


class Site(NamedTuple):
    api_url: str
    repository: str

    @property
    def owner(self) -> str:
        return self.repository.partition("/")[0]


def find(repo: Repository, manifest: Manifest) -> Site:
    """No server is guessed at: the token goes only to github.com, or to one that is named."""
    settings, remote = manifest.github, manifest.remote or "origin"
    host, path = host_and_path(repo.remote_url(remote)) or (None, None)
    api_url = _named_server(manifest)
    if api_url is None and host in GITHUB:
        api_url = _GITHUB_COM
    repository = settings.repository or os.environ.get("GITHUB_REPOSITORY") or path
    if not (api_url and repository):
        raise SfgError(
            f"{remote} is not on github.com. For GitHub Enterprise, set `github.api_url` and "
            "`github.repository` in sfg.yaml."
        )
    return Site(api_url.rstrip("/"), repository)


def named(manifest: Manifest, repository: str) -> Site:
    """Any repository, which need not be this project's."""
    return Site((_named_server(manifest) or _GITHUB_COM).rstrip("/"), repository)


def _named_server(manifest: Manifest) -> str | None:
    return manifest.github.api_url or os.environ.get("GITHUB_API_URL")


def token(secret: str = USUAL_TOKEN) -> str:
    names = _TOKENS if secret == USUAL_TOKEN else (secret,)
    values = {**personal.variables(), PUSH_TOKEN: os.environ.get(PUSH_TOKEN, "")}
    found = next((value for name in names if (value := values.get(name, "").strip())), None)
    if found is None or not re.fullmatch(r"[!-~]+", found):
        raise SfgError(
            f"There is no token for GitHub. Run: gh auth token | sfg secrets set {names[-1]}"
        )
    return found
