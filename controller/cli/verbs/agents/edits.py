"""`sfg agents enable`, `disable` and `restore`: a person's edit of one file, and its commit."""

from pathlib import Path

from sfg.catalog.agent import FOLDER, id_at
from sfg.catalog.agent_codes import AgentError, Code
from sfg.catalog.errors import SfgError
from sfg.catalog.text import printable
from sfg.controller.agents.editing import Edit, Editor
from sfg.controller.cli.checkout import uncommitted
from sfg.controller.cli.terminal import say, say_json, warn
from sfg.gitstore.definitions import Definitions
from sfg.gitstore.git import Git, GitError
from sfg.gitstore.repository import Repository
from sfg.gitstore.store import Store


def edited_agents(repo: Repository) -> dict[str, str]:
    """The agents' files in the checkout that differ from HEAD's, by id."""
    paths = uncommitted(repo, f":(top){FOLDER}", ignored=True)
    return {agent_id: path for path in paths if (agent_id := id_at(path))}


def switch(store: Store, agent_id: str, enabled: bool, *, commit: bool, as_json: bool) -> None:
    edit = _editor(store, agent_id, commit=commit).switch(agent_id, enabled)
    done = f"{agent_id} is {'enabled' if enabled else 'disabled'}"
    _apply(store, edit, done, commit=commit, as_json=as_json)


def restore(
    store: Store, agent_id: str, number: int, base: int | None, *, commit: bool, as_json: bool
) -> None:
    editor = _editor(store, agent_id, commit=commit)
    # The numbers are those that `history` shows, which a branch that is not pushed may not share.
    watched = Definitions(store.repo, store.watched_tip())
    revision = watched.revision(agent_id, number)
    if base is not None:
        Editor(watched).check_base(agent_id, base)
        if watched.blob_of(agent_id) != editor.definitions.blob_of(agent_id):
            message = f"`{agent_id}` has changed here since revision {base}. Push or merge that."
            raise AgentError(Code.CONFLICT, message)
    done = f"{agent_id} is as in revision {number}"
    _apply(store, editor.restore(revision), done, commit=commit, as_json=as_json)


def _editor(store: Store, agent_id: str, *, commit: bool) -> Editor:
    """Of HEAD, once it is sure that an edit there loses nothing and will count."""
    repo = store.repo
    repo.needs_checkout()
    here, watched = Definitions(repo, repo.head()), Definitions(repo, store.watched_tip())
    if path := edited_agents(repo).get(agent_id):
        message = f"{path} has changes that are not committed. Commit or discard them first."
        raise AgentError(Code.CONFLICT, message)
    current = repo.current_branch()
    named = store.layout.branch or (store.remote and repo.default_branch(store.remote))
    if commit and (current is None or (named and named != current)):
        wanted = f"the watched branch `{named}`" if named else "a branch"
        message = f"Check out {wanted} first. With --no-commit, only the file here is changed."
        raise AgentError(Code.CONFLICT, message)
    if here.blob_of(agent_id) != watched.blob_of(agent_id) and not repo.contains(
        here.tip, watched.tip
    ):
        message = f"`{agent_id}` is different on the watched branch. Pull or merge that first."
        raise AgentError(Code.CONFLICT, message)
    return Editor(here)


def _apply(store: Store, edit: Edit, done: str, *, commit: bool, as_json: bool) -> None:
    repo = store.repo
    assert edit.content is not None
    is_change = edit.content != repo.objects.file(repo.head(), edit.path)
    if is_change:
        _write(repo, edit.path, edit.content, edit.message("console") if commit else None)
    made = repo.head() if is_change and commit else None
    now = Definitions(repo, repo.head())
    watched = Definitions(repo, store.watched_tip())
    live = now.get(edit.id).live if commit or not is_change else None
    counts = (commit or not is_change) and now.blob_of(edit.id) == watched.blob_of(edit.id)
    if is_change and not commit:
        note = f"Changed {edit.path}. It counts once it is committed on the watched branch."
    else:
        note = f"{done}: committed {made[:10]}." if made else f"{done} already."
        if not counts:
            note += f" It counts once it is {'pushed' if store.remote else 'merged'}."
    if as_json:
        say_json(
            {
                "id": edit.id,
                "path": edit.path,
                "changed": is_change,
                "commit": made,
                "revision": live and live.number,
                "in_effect": counts,
                "warnings": [finding.as_json() for finding in edit.warnings],
                "note": note,
            }
        )
        return
    for finding in edit.warnings:
        warn(str(finding))
    say(printable(note))


def _write(repo: Repository, path: str, content: bytes, message: str | None) -> None:
    file = repo.needs_checkout() / path
    if file.resolve() != file:
        raise SfgError(f"{path} is a link, or lies behind one. Put a plain file in its place.")
    before = file.read_bytes() if file.exists() else None
    blob = repo.objects.write_blob(content)
    file.parent.mkdir(exist_ok=True)
    # With the line endings that a checkout would give it.
    file.write_bytes(repo.git.call("cat-file", "--filters", f"--path={path}", blob)[1])
    if message is not None:
        _commit(repo, file, message, before)


def _commit(repo: Repository, file: Path, message: str, before: bytes | None) -> None:
    """That file alone. Whatever else is staged stays staged."""
    name, email = repo.user()
    checkout = repo.needs_checkout()
    env = {"GIT_DIR": str(repo.git_dir), "GIT_LITERAL_PATHSPECS": "1"}
    git = Git(checkout, env, (f"user.name={name}", f"user.email={email}"))
    path = file.relative_to(checkout).as_posix()
    try:
        if before is None:
            git.call("add", "--intent-to-add", "--", path)
        git.call("commit", "--quiet", "--only", "--file=-", "--", path, stdin=message.encode())
    except GitError as error:
        if before is None:
            git.call("rm", "--quiet", "--cached", "--", path, ok=(0, 1, 128))
            file.unlink()
        else:
            file.write_bytes(before)
        raise SfgError(f"{error} Nothing changed. --no-commit leaves the commit to you.") from None
