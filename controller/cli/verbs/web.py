"""`sfg web`: serving the dashboard, or writing it out."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from sfg.catalog.errors import SfgError
from sfg.catalog.text import count, listing, printable
from sfg.controller.cli import listening
from sfg.controller.cli.opening import keeping_up, open_store
from sfg.controller.cli.terminal import say, warn
from sfg.controller.engine.machine import projects
from sfg.controller.engine.machine.home import live_log_of, repository_home
from sfg.controller.engine.machine.personal import THIS_MACHINE
from sfg.gitstore.repository import Repository
from sfg.gitstore.store import Store
from sfg.web.app import create_app
from sfg.web.export import export
from sfg.web.guard import is_loopback
from sfg.web.projects import create_app as app_for_all
from sfg.web.reader import Reader
from sfg.web.visit import Site

_TOKEN = "SFG_WEB_TOKEN"


def _reader(repo: Repository) -> Reader:
    return Reader(repo.git_dir, THIS_MACHINE, partial(live_log_of, repository_home(repo)))


def _sites() -> dict[str, Callable[[], Site]]:
    def site(project: projects.Project) -> Site:
        return Site(_reader(project.repository()))

    return {project.name: partial(site, project) for project in projects.registered()}


def write_out(store: Store, folder: Path) -> None:
    files, failed = export(_reader(store.repo), folder)
    if failed:
        warn(f"These could not be read, and their pages say why: {listing(failed, 3)}.")
    say(printable(f"Wrote {count(files, 'file')}. Open {folder / 'index.html'}"))


def serve(store: Store | None, host: str, port: int, *, fetch: bool) -> None:
    """With no store, all registered projects."""
    token = os.environ.get(_TOKEN, "").strip() or None
    if token is not None:
        listening.check_token(_TOKEN, token)
    elif not is_loopback(host):
        raise SfgError(
            f"Others can reach {host}, so it needs a token. {listening.how_to_set(_TOKEN)}"
        )
    if fetch and store is None:
        raise SfgError("--fetch is for one project. `sfg watch --all` fetches for all of them.")
    if fetch and store and store.remote is None:
        raise SfgError("There is nothing to fetch from. Commit `remote: origin` in sfg.yaml.")
    app = create_app(Site(_reader(store.repo)), token) if store else app_for_all(_sites, token)
    listener = listening.listen(host, port, "Try --port or --host.")
    with listener, _fetching() if fetch else contextlib.nullcontext():
        say(f"The dashboard is at {listening.url(listener, host)}/ until Ctrl-C.")
        if store and store.remote and not fetch:
            say(f"It shows what was last fetched from {store.remote}. --fetch keeps that up.")
        listening.serve(app, listener)


@contextlib.contextmanager
def _fetching() -> Iterator[None]:
    """Beside the server, as `status --watch` does. No request brings it about."""
    done = threading.Event()

    def keep_up() -> None:
        while not done.is_set():
            try:
                with keeping_up(open_store()) as fetch_if_due:
                    while not done.wait(0.2):
                        fetch_if_due()
            except SfgError as error:
                warn(str(error))
                done.wait(30)

    threading.Thread(target=keep_up, daemon=True).start()
    try:
        yield
    finally:
        done.set()
