from datetime import UTC, datetime

import pytest

from sfg.gitstore.answers import RefusedAnswerError
from sfg.reconcilers import comments

NOW = datetime(2026, 3, 1, tzinfo=UTC)


def comment(number, body):
    return comments.Comment(number, "", "ada", False, False, body, NOW, NOW)


@pytest.mark.parametrize("name", ["r/deploy-1", "r/deploy.test-1", "r.2/deploy.eu~web-1"])
def test_the_name_of_a_gate_that_is_not_open_is_no_note_for_the_one_that_is(name):
    posted = comments.postings([comment(1, f"{comments.GATE_MARK}r deploy.prod-1 abc open -->")])
    (command,) = comments.commands([comment(2, f"/sfg approve {name}")], posted)
    with pytest.raises(RefusedAnswerError, match="No open gate was called"):
        comments.gate_for(command, posted)
