"""What a remote's URL tells of where the repository is hosted."""

import re

GITHUB = ("github.com", "ssh.github.com")
_URL = re.compile(r"(?:\w+://)?(?:[^@/]+@)?([^:/]+)(?::\d+)?[:/]([\w-]+/[\w.-]+?)(?:\.git)?/?")


def host_and_path(url: str | None) -> tuple[str, str] | None:
    found = _URL.fullmatch(url or "")
    return (found[1].lower(), found[2]) if found else None
