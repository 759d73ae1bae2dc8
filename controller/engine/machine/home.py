"""Where work in progress lives: under `$SFG_HOME`, outside the repository. None of it is state."""

import hashlib
import os
import re
from pathlib import Path
from typing import NamedTuple

import platformdirs

from sfg.catalog.names import slug
from sfg.gitstore.records import Attempt
from sfg.gitstore.repository import Repository


def state_root() -> Path:
    root = Path(os.environ.get("SFG_HOME") or platformdirs.user_state_dir("sfg"))
    return root.expanduser().resolve()


def repository_home(repo: Repository) -> Path:
    common = repo.common_dir
    name = slug(common.parent.name if common.name == ".git" else common.name)
    digest = hashlib.sha256(os.fsencode(common)).hexdigest()[:8]
    return state_root() / f"{name}-{digest}"


class Desk(NamedTuple):
    """The folder in which one controller works on one run."""

    home: Path
    run_id: str
    holder: str

    @property
    def path(self) -> Path:
        return self.home / self.run_id / self.holder

    @property
    def run_folder(self) -> Path:
        """Where stages write artifacts, and read those of earlier stages."""
        return self.path / "run"

    def live_log(self, stage: str, attempt: int) -> Path:
        return self.path / f"live.{stage}.{attempt}.log"

    @property
    def any_tag(self) -> str:
        return f"{self.holder}/{self.run_id}"

    def tag(self, stage: str, attempt: int) -> str:
        """What marks the processes of an attempt."""
        return f"{self.any_tag}/{stage}/{attempt}"


def live_log_of(home: Path, run_id: str, stage: str, attempt: Attempt) -> Path | None:
    """For names from a record, which whoever can push may have written."""
    if not (attempt.holder.isalnum() and re.fullmatch(r"[\w.~-]+", stage)):
        return None
    return Desk(home, run_id, attempt.holder).live_log(stage, attempt.number)
