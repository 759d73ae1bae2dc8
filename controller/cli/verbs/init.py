"""`sfg init`: a manifest, a first pipeline, and a skill for each coding tool."""

import os
import shutil
from collections.abc import Sequence
from importlib.resources import files

from sfg.catalog.catalog import Catalog
from sfg.catalog.errors import SfgError
from sfg.catalog.hosts import PROFILES, STAGECRAFT_NAMES
from sfg.catalog.layout import manifests_in
from sfg.catalog.text import printable, suggestion
from sfg.controller.cli.terminal import say, say_json, warn
from sfg.controller.cli.verbs import init_github, init_pack
from sfg.controller.engine.admission import programs
from sfg.controller.engine.admission.backlog import mark_if_safe
from sfg.controller.engine.attempts import logins
from sfg.controller.engine.remote.sync import syncing
from sfg.gitstore.remote import RemoteError
from sfg.gitstore.store import Store
from sfg.gitstore.trees import WorkingTree

# The tools that people work inside, in the order in which one is picked.
_SKILLS = {name: f".{name}/skills/sfg/SKILL.md" for name in ("claude", "codex", "gemini", "pi")}
_PUBLIC = (
    "With `remote` set, whoever can clone can read the runs, with their prompts and logs: in a "
    "public repository, everyone. `sync: {logs: false}` keeps the logs off the remote."
)


def init(
    store: Store,
    typed: Sequence[str],
    pack: str | None,
    *,
    github: bool,
    action: str | None,
    as_json: bool,
) -> None:
    root, tree, asked = store.repo.needs_checkout(), WorkingTree(store.repo), _hosts(typed)
    catalog, wanted, host = Catalog(tree), {}, None
    if not manifests_in(tree):
        host = next((name for name in asked if name != "acp"), None) or _installed_host()
        wanted["sfg.yaml"] = _starter("sfg.yaml").replace("HOST", host)
    if not (pack or catalog.files("pipeline")):
        roots = catalog.manifest.catalog.pipelines
        folder = next((r for r in roots if r != "." and not (root / r).is_file()), "pipelines")
        wanted[f"{folder}/hello.pipeline.yaml"] = _starter("hello.yaml")
    wanted |= {_SKILLS[name]: _starter("SKILL.md") for name in asked if name in _SKILLS}
    if github:
        init_github.check_action(action)
    written, remarks = init_pack.set_up(root, tree, pack, str(host)) if pack else ([], [])
    if host and written:
        host = Catalog(WorkingTree(store.repo)).manifest.agent  # An import may have named another.
    for path in (path for path in wanted if not os.path.lexists(root / path)):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(wanted[path], "utf-8")
        written.append(path)
    if github:
        written = list(dict.fromkeys([*written, *init_github.set_up(store.repo, action)]))
    marked = _mark(store)
    if store.layout.pushes_logs and (github or store.remote or store.repo.remote_urls()):
        warn(_PUBLIC)

    if as_json:
        say_json({"written": written, "store": marked, "host": host, "remarks": remarks})
        return
    lines = [printable(f"Wrote {path}") for path in written]
    say(*lines or ["Nothing to write: the project is set up."])
    say(*map(printable, remarks))
    say(*(f"{name} has no skills of its own to add to." for name in asked if name not in _SKILLS))
    if init_github.PATH in written:
        say(*init_github.next_steps(store.repo))
    if host not in (None, "builtin"):
        lack = programs.missing_client(str(host), catalog.manifest)
        say(f"Agent stages will run on {host}. {lack or ''}".strip())
    if not marked and not store.remote:
        say("This clone has requests and no state. `sfg reconcile` will ask what to do with them.")
    if pack:
        say(*init_pack.first_steps(Catalog(WorkingTree(store.repo)), pack))
    if any(path.endswith("hello.pipeline.yaml") for path in written):
        first = "" if store.repo.ref("HEAD") else "git add -A && git commit -m 'Set up sfg' && "
        say(
            "",
            f"Try it:  {first}sfg run hello --dirty",
            "",
            "Or commit a request, and let the controller find it:",
            "  mkdir -p runs && echo 'pipeline: hello' > runs/first.run.yaml",
            "  git add -A && git commit -m 'Run hello'",
            "  sfg reconcile && sfg status",
        )


def _mark(store: Store) -> bool:
    with syncing(store, warn) as sync:
        try:
            if store.remote:
                sync.fetch()
            return mark_if_safe(store, sync)
        except RemoteError as error:
            warn(str(error))
            return False


def _starter(name: str) -> str:
    return (files("sfg.catalog") / "starter" / name).read_text("utf-8")


def _hosts(typed: Sequence[str]) -> list[str]:
    words = (word.strip().lower() for listed in typed for word in listed.split(","))
    names = list(dict.fromkeys(STAGECRAFT_NAMES.get(word, word) for word in words if word))
    for name in names:
        if name not in PROFILES:
            hint = suggestion(name, PROFILES) or f" Known: {', '.join(PROFILES)}."
            raise SfgError(f"There is no host `{name}`.{hint}")
    return names


def _installed_host() -> str:
    """One that the user has logged in to, before one that is only there."""
    found = [name for name in _SKILLS if shutil.which(name)]
    signed_in = (n for n in found if (login := PROFILES[n].login) and logins.is_present(login))
    return next(signed_in, found[0] if found else "builtin")
