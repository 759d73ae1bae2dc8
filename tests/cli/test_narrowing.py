import pytest
from typer.main import get_group

from sfg.controller.cli.main import app
from sfg.controller.cli.narrowing import narrowed


def verbs(arguments):
    return list(get_group(narrowed(app, arguments)).commands)


def test_only_the_verb_that_is_asked_for_is_built():
    for verb in verbs([]):
        assert verbs([verb, "run"]) == verbs(["-C", "status", verb]) == [verb]


@pytest.mark.parametrize("arguments", [["--help", "status"], ["statsu"], ["-C"], ["-Cx", "run"]])
def test_otherwise_all_are(arguments):
    assert narrowed(app, arguments) is app
