import contextlib
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pytest

from sfg.catalog.errors import SfgError
from sfg.gitstore import holders
from sfg.gitstore.inbox_records import OrderEntry
from sfg.gitstore.objects import Objects
from sfg.gitstore.refs import LostRaceError, Refs, Update
from sfg.gitstore.repository import Repository
from sfg.gitstore.store import Store
from sfg.gitstore.writer import Writer


@pytest.fixture
def repo(project):
    project.commit()
    return Repository(project.path)


@pytest.fixture
def refs(repo):
    with contextlib.closing(Refs(repo)) as opened:
        yield opened


def commit_on(repo, parent, message):
    return repo.objects.write_commit(
        repo.objects.tree_id(parent), [parent], message, datetime.now(UTC)
    )


def test_an_update_of_several_refs_is_all_or_nothing(repo, refs):
    head = repo.head()
    refs.update([Update("refs/sfg/a", None, head)])
    with pytest.raises(LostRaceError):
        refs.update([Update("refs/sfg/b", None, head), Update("refs/sfg/a", None, head)])
    assert repo.refs("refs/sfg/") == {"a": head}

    refs.update([Update("refs/sfg/b", None, head), Update("refs/sfg/a", head, None)], durable=True)
    assert repo.refs("refs/sfg/") == {"b": head}


def test_writers_that_race_lose_no_commit(project, repo, refs):
    refs.update([Update("refs/sfg/a", None, repo.head())])

    def append(writer):
        own = Repository(project.path)
        with contextlib.closing(Refs(own)) as moving:
            written = 0
            while written < 10:
                tip = own.ref("refs/sfg/a")
                with contextlib.suppress(LostRaceError):
                    moving.update([Update("refs/sfg/a", tip, commit_on(own, tip, f"{writer}"))])
                    written += 1

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(append, range(3)))
    assert project.git("rev-list", "--count", "HEAD..refs/sfg/a") == "30"


def test_a_lock_that_a_killed_writer_left_is_recovered(repo, refs):
    lock = repo.common_dir / "refs/sfg/a.lock"
    lock.parent.mkdir()
    lock.touch()
    os.utime(lock, (0, 0))
    refs.update([Update("refs/sfg/a", None, repo.head())])
    assert repo.ref("refs/sfg/a") == repo.head()


def test_a_holder_is_alive_until_it_closes(repo):
    first, second = holders.Holder(repo), holders.Holder(repo)
    first.close()
    assert not holders.is_alive(repo, first.lease.holder)
    assert holders.is_alive(repo, second.lease.holder)
    second.close()


def test_a_listing_finds_loose_and_packed_refs(repo, refs):
    head, folder = repo.head(), "refs/sfg/inbox/"
    assert repo.refs(folder) == {}
    refs.update([Update(f"{folder}deep/one", None, head)])
    assert repo.refs(folder) == {"deep/one": head}
    repo.git.call("pack-refs", "--all")
    assert repo.refs(folder) == {"deep/one": head}


def test_a_folder_of_refs_may_go_while_it_is_searched(project, monkeypatch):
    """`git gc` removes the folders that it has emptied."""
    project.commit()
    project.git("update-ref", "refs/sfg/runs/deep/r", "HEAD")
    repo, scandir = Repository(project.path / ".git"), os.scandir

    def packing_first(folder):
        if Path(folder).name == "deep":
            project.git("pack-refs", "--all")
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", packing_first)
    assert repo.empty_refs("refs/sfg/") == []
    assert not (project.path / ".git/refs/sfg/runs/deep").exists()


def test_the_same_order_given_twice_at_once_is_two_entries(repo):
    writer, order = Writer(Store(repo)), OrderEntry(run="r", verb="retry")
    now = datetime.now(UTC)
    assert len({writer.letter(order, "local", "Retry r", now).new for _ in range(2)}) == 2


def test_a_config_file_that_is_being_saved_is_waited_for_and_a_broken_one_named(repo, monkeypatch):
    whole = (file := repo.git_dir / "config").read_text()
    file.write_text(f"{whole}[ali")
    with pytest.raises(SfgError, match=r"\.git/config"):
        Objects(repo.git_dir)
    monkeypatch.setattr("time.sleep", lambda pause: pause and file.write_text(whole))
    assert repo.head() in Objects(repo.git_dir)
