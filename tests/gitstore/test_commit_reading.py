import pytest

from sfg.gitstore.commits import first_commit, oldest_commit
from sfg.gitstore.objects import ObjectError
from sfg.gitstore.repository import Repository


def test_where_history_is_cut_short_the_oldest_commit_is_not_taken_for_the_first(project):
    project.commit({"a": "1"})
    project.commit({"a": "2"})
    tip, root = project.git("rev-parse", "HEAD"), project.git("rev-list", "--max-parents=0", "HEAD")
    whole = Repository(project.path).objects
    assert first_commit(whole, tip) == oldest_commit(whole, tip) == root

    shallow = Repository(project.clone("--depth=1").path).objects
    assert oldest_commit(shallow, tip) == tip
    with pytest.raises(ObjectError, match=project.git("rev-parse", "HEAD^")[:12]):
        first_commit(shallow, tip)
