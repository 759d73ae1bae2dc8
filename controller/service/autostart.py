"""Starting the service for a run that `--detach` has left in a local inbox."""

import os
import subprocess
import sys
import threading
from collections.abc import Sequence

from sfg.catalog.errors import SfgError
from sfg.catalog.text import listing
from sfg.controller.engine.admission import backlog
from sfg.controller.engine.attempts.processes import TAG
from sfg.controller.engine.machine import projects
from sfg.controller.engine.machine.home import state_root
from sfg.controller.engine.remote.sync import Sync
from sfg.controller.service import presence
from sfg.controller.service.watchers import is_watched
from sfg.gitstore.store import Store

_SWITCH = "SFG_SERVICE"
_PROGRAM = (sys.executable, "-P", "-m", "sfg.controller.cli.verbs.watch_all")


def ensure_service(store: Store, sync: Sync, runs_on: Sequence[str] = ()) -> list[str]:
    """Register the repository, and start the service if none runs. Gives what to tell the user.

    The run is on record by now, so nothing that goes wrong here is an error.
    """
    is_off = os.environ.get(_SWITCH, "").strip().lower() in ("off", "0", "false", "no")
    if is_off or store.remote or TAG in os.environ or "SFG_STAGE" in os.environ:
        return []
    told = []
    try:
        if is_watched(store.repo):
            return []
        before = projects.registered()
        project = _register(store)
        if project not in before:
            told.append(f"Registered {project.name}, to be watched on {project.branch}.")
        report, is_new = _start()
        if report.stopping:
            raise SfgError("It is stopping. `sfg watch --all` starts it again.")
        told.append(
            f"Started the service, process {report.pid}, with this environment. "
            "`sfg service status` shows it, and `sfg service stop` ends it."
            if is_new
            else f"The service, process {report.pid}, watches {project.name}."
        )
        if runs_on:
            told.append(f"Only a controller labelled {listing(runs_on)} takes this run.")
        _check(project.store(), store, sync)
    except (SfgError, OSError) as error:
        told.append(f"The service cannot take this run yet. {error}")
    return told


def _register(store: Store) -> projects.Project:
    """The usual branch comes first: the current one may be anyone's, with its own triggers."""
    repo = store.repo
    project = projects.holding(repo)
    if project and project.branch and repo.branch_tip(project.branch):
        return project
    usual = (store.layout.branch, repo.default_branch("origin"), "main", "master")
    fitting = (
        name for name in usual if name and (tip := repo.branch_tip(name)) and _is_alike(store, tip)
    )
    branch = next(fitting, repo.current_branch())
    if branch is None:
        raise SfgError("No branch is checked out. Name one with `sfg projects add --branch NAME`.")
    return projects.add(repo.checkout or repo.git_dir, branch=branch)


def _is_alike(store: Store, commit: str) -> bool:
    layout = store.layout_at(commit)
    return (layout.ref_prefix, layout.remote) == (store.prefix, store.remote)


def _check(watched: Store, store: Store, sync: Sync) -> None:
    """What would keep the service from the run is said now, and not only in its log."""
    if watched.prefix != store.prefix:
        raise SfgError(
            f"It watches {watched.branch}, which has another `ref_prefix`. Run `sfg reconcile`."
        )
    if not watched.remote and not watched.is_marked():
        backlog.to_skip(watched, sync, watched.committed_at(watched.watched_tip()), None)


def _start() -> tuple[presence.Report, bool]:
    """The lock is taken here and handed down, so two that come at once start one service."""
    with presence.turn():
        if isinstance(lock := presence.try_lock(), presence.Report):
            return lock, False
        (log := presence.file("log")).touch(0o600)
        with lock, log.open("ab") as output:
            process = subprocess.Popen(
                [*_PROGRAM, str(lock.fileno())],
                cwd=os.sep,
                env=os.environ | {"SFG_HOME": str(state_root())},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
        threading.Thread(target=process.wait, daemon=True).start()
        presence.publish(report := presence.Report(process.pid, log=str(log)))
        return report, True
