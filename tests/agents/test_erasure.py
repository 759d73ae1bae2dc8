"""Deleting conversations for good, and sharing them on request."""

import pytest

from sfg.catalog.errors import SfgError
from sfg.gitstore.repository import Repository
from sfg.gitstore.sessions import erasure as session_erasure
from sfg.gitstore.sessions import packfiles
from sfg.gitstore.sessions import sharing as session_sharing
from sfg.gitstore.sessions.reader import Sessions, incoming_file
from sfg.gitstore.sessions.writer import SessionWriter
from sfg.gitstore.store import Store
from support.project import chain
from support.talks import BEGAN, Talk, called, thought, turn

PRIVATE = "my-diagnosis"
REF = "refs/sfg/sessions/helper/helper-a1"
PACKINGS = {
    "loose": [],
    "gc": ["gc -q"],
    "packed and loose": ["repack -qa"],
    "every cache": [
        "repack -qadb",
        "multi-pack-index write --bitmap",
        "commit-graph write --reachable --split",
    ],
    "cruft": [f"update-ref -d {REF}", "gc -q --cruft"],
}


@pytest.fixture(autouse=True)
def own_git_settings(project, monkeypatch):
    for name in ("HOME", "GIT_CONFIG_NOSYSTEM"):
        monkeypatch.setenv(name, project.env[name])


def store_of(project):
    return Store(Repository(project.path))


def ids_in(project):
    return set(project.git("cat-file", "--batch-all-objects", "--batch-check").splitlines())


def said(text):
    long = f"{text} " + "and much more besides, " * 40  # So that git makes deltas of them.
    return turn(long, long, thought(0, long), called(2, "read", {"path": text}, result=long))


def assert_sound(project):
    assert project.git("fsck", "--strict", "--full", "--no-dangling") == ""


def test_an_erasure_that_was_cut_off_is_finished_by_the_next(project, monkeypatch):
    project.commit({"file": "code"})
    talk = Talk(project).add(said("the weather"))
    message = {incoming_file("a1b2"): PRIVATE.encode()}
    last = SessionWriter(talk.store).save(
        talk.stored, talk.after(said("more")), "Mail", BEGAN, files=message
    )
    record = project.git("rev-parse", f"{last.new}:session.json")
    remove = packfiles.remove

    def die_once_the_record_has_gone(git, folder, doomed):
        remove(git, folder, doomed[: doomed.index(record) + 1])
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(packfiles, "remove", die_once_the_record_has_gone)
        with pytest.raises(KeyboardInterrupt):
            session_erasure.erase(store_of(project), ["helper-a1"])
    session_erasure.erase(store_of(project), ["helper-a1"])
    assert PRIVATE.encode() not in project.every_object()


@pytest.mark.parametrize("packing", PACKINGS)
def test_erasing_removes_the_conversation_and_nothing_else(project, packing):
    project.git("config", "core.logAllRefUpdates", "always")
    project.commit({"file": "code"})
    project.write({"file": "work in a stash that was dropped"})
    project.git("stash", "-q")
    project.git("stash", "drop", "-q")
    project.git("hash-object", "-w", "--stdin", input="a blob of nobody's")
    other = Talk(project, "helper-b2").add(said("the weather"))
    code = project.git("commit-tree", "-m", "Its changes", "-p", "HEAD", "HEAD^{tree}")
    before = ids_in(project)
    talk = Talk(project, code=code).add(said(PRIVATE), said(f"{PRIVATE} again"))
    lost_race = talk.after(said(f"{PRIVATE}, unsaved"))
    SessionWriter(talk.store).save(talk.stored, lost_race, "Lost", BEGAN)
    for command in PACKINGS[packing]:
        project.git(*command.split())
    assert PRIVATE.encode() in project.every_object()

    session_erasure.erase(talk.store, [talk.id])
    assert ids_in(project) == before
    assert_sound(project)
    assert Sessions(talk.store).load(other.id) == other.stored
    other.add(said("more weather"))
    project.git("gc", "-q")
    assert PRIVATE.encode() not in project.every_object()
    assert_sound(project)


def test_only_the_packs_that_hold_it_change_and_they_keep_their_marks(project):
    project.commit({"file": "code"})
    project.git("repack", "-qd")
    folder = project.path / ".git/objects/pack"
    [untouched] = folder.glob("*.pack")
    talk = Talk(project).add(said(PRIVATE))
    project.git("repack", "-qd")
    [old] = {*folder.glob("*.pack")} - {untouched}
    for mark in (".keep", ".promisor"):
        old.with_suffix(mark).touch()
    age = old.stat().st_mtime

    session_erasure.erase(talk.store, [talk.id])
    [new] = {*folder.glob("*.pack")} - {untouched}
    assert untouched.exists()
    assert not list(folder.glob(f"{old.stem}*"))
    assert {".keep", ".promisor"} < {file.suffix for file in folder.glob(f"{new.stem}*")}
    assert new.stat().st_mtime == pytest.approx(age, abs=1e-3)
    assert b'"instructions"' in project.every_object()
    assert PRIVATE.encode() not in project.every_object()


def test_what_else_holds_the_text_is_named_and_stays_whole(project):
    project.commit()
    talk = Talk(project).add(said(PRIVATE))
    project.git("branch", "copy", REF)
    talk.add(said("later"))
    with pytest.raises(SfgError, match=r"reached from .*refs/heads/copy"):
        session_erasure.erase(talk.store, [talk.id])
    assert Sessions(talk.store).load(talk.id) == talk.stored
    assert_sound(project)

    project.git("checkout", "-q", "copy")
    project.git("checkout", "-q", "main")
    project.git("branch", "-qD", "copy")
    with pytest.raises(SfgError, match="reflog"):
        session_erasure.erase(talk.store, [talk.id])
    project.git("reflog", "delete", "HEAD@{1}", "HEAD@{0}")
    session_erasure.erase(talk.store, [talk.id])
    assert PRIVATE.encode() not in project.every_object()


def test_text_in_a_repository_that_lends_its_objects_is_not_called_gone(project):
    project.commit()
    Talk(project).add(said(PRIVATE))
    project.git("clone", "-q", "--shared", "--mirror", ".", "../borrower")
    with pytest.raises(SfgError, match="borrows objects"):
        session_erasure.erase(store_of(project.at(project.scratch / "borrower")), ["helper-a1"])
    assert_sound(project)


def test_a_partial_clone_erases_without_fetching(team, project):
    project.commit({"old": "a blob that the clone never gets"})
    project.git("rm", "-q", "old")
    project.commit()
    team.push()
    team.origin.git("config", "uploadpack.allowFilter", "true")
    session_sharing.push(Talk(project).add(said(PRIVATE)).store, ["helper-a1"])
    clone = team.clone("partial", "--filter=blob:none")
    session_sharing.fetch(store_of(clone))
    assert PRIVATE.encode() in clone.every_object()
    session_erasure.erase(store_of(clone), ["helper-a1"])
    assert PRIVATE.encode() not in clone.every_object()
    assert b"never gets" not in clone.every_object()
    assert_sound(clone)


def test_dropping_takes_only_the_refs(project):
    project.commit()
    talk, other = Talk(project).add(said(PRIVATE)), Talk(project, "helper-b2")
    before = ids_in(project)
    session_erasure.drop(talk.store, [talk.id, talk.id, "helper-absent", "../../heads/main"])
    assert list(Sessions(talk.store).tips()) == [other.id]
    assert ids_in(project) == before


def test_a_conversation_reaches_the_remote_only_on_request(team, project):
    team.request(chain("true"))
    talk, kept_back = Talk(project).add(said("shared")), Talk(project, "helper-b2")
    kept_back.add(said(PRIVATE))
    project.sfg("reconcile")
    project.sfg("sync")
    assert team.states() == {"r": "succeeded"}
    assert team.refs("refs/sfg/sessions/") == []

    assert session_sharing.push(talk.store, [talk.id]) == [talk.id]
    assert session_sharing.push(talk.store, [talk.id]) == []
    assert team.refs("refs/sfg/sessions/") == [REF]
    assert PRIVATE.encode() not in team.origin.every_object()
    clone = team.clone("second")
    clone.sfg("sync")
    assert "sessions" not in clone.refs()
    assert session_sharing.fetch(store_of(clone)) == ([talk.id], {})
    assert Sessions(store_of(clone)).load(talk.id) == talk.stored
    assert talk.store.on_remote(REF) == store_of(clone).on_remote(REF) == talk.stored.tip
    assert clone.json("status")["remote"]["unpushed"] == []

    assert session_sharing.unpublish(talk.store, [talk.id, kept_back.id]) == [talk.id]
    assert team.refs("refs/sfg/sessions/") == []
    assert session_sharing.fetch(store_of(clone)) == ([], {})
    assert Sessions(store_of(clone)).tip(talk.id) == talk.stored.tip
    assert talk.store.on_remote(REF) is store_of(clone).on_remote(REF) is None


def test_sharing_only_moves_forward_and_only_between_turns(team, project):
    project.commit()
    team.push()
    talk, theirs = Talk(project).add(said("one")), store_of(team.clone("second"))
    first = talk.stored
    for _ in range(2):
        session_sharing.push(talk.store, [talk.id])
        assert session_sharing.fetch(theirs).updated == [talk.id]
        talk.add(said("next"))
    pushed = team.origin.git("rev-parse", REF)

    project.git("update-ref", REF, first.tip)
    talk.stored = first
    talk.add(said("another way"))
    with pytest.raises(SfgError, match=r"agent.conflict"):
        session_sharing.push(talk.store, [talk.id])
    assert "another way" in session_sharing.fetch(talk.store).left[talk.id]
    assert team.origin.git("rev-parse", REF) == pushed
    assert project.git("rev-parse", REF) == talk.stored.tip

    busy = Talk(project, "helper-b2").add(turn("Go", state="running", ended_at=None))
    with pytest.raises(SfgError, match=r"agent.session_busy"):
        session_sharing.push(busy.store, [busy.id])
    project.git("push", "-q", "origin", "refs/sfg/sessions/helper/helper-b2")
    assert "middle of a turn" in session_sharing.fetch(theirs).left[busy.id]


def test_sharing_needs_a_remote(project):
    project.commit()
    with pytest.raises(SfgError, match="Add `remote: origin`"):
        session_sharing.fetch(store_of(project))
