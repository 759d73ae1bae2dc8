"""Which attempts use the stage cache, and what `cache` may say."""

import pytest
from msgspec.structs import replace

from sfg.gitstore.records import Question, Source
from support.bench import Bench, clone_chain, loop
from support.catalogs import compiled, findings, pipeline_file
from support.project import chain

CHECKED = {
    "verify": [{"id": "c", "type": "command", "run": "true"}],
    "on_verify_fail": {"mode": "repair", "retry_safety": "idempotent", "max_attempts": 3},
}


def at_second_stage(stages, payload=None, branch="sfg/r", **options):
    bench = Bench(stages, **options)
    bench.state = replace(bench.state, run=replace(bench.run, branch=branch))
    bench.succeed(stages[0]["id"], payload)
    return bench


def cached(*later, **keys):
    return chain("true", {"run": "true", "cache": True, **keys}, *later)


def test_a_first_attempt_may_be_a_hit_and_a_retry_only_an_entry():
    bench = at_second_stage(cached())
    assert bench.running["s2"].cache == "reuse"
    bench.succeed("s2", source=(source := Source(via="cache", run="old", stage="s2", attempt=1)))
    assert bench.state.stage("s2").last.source == source
    assert "s2 is cached from old" in bench.notes

    bench.order("retry", "s2")
    assert bench.running["s2"].cache == "store"
    bench.fail("s2", cache_key="k")
    bench.order("retry")
    assert bench.running["s2"].cache == "store"
    bench.succeed("s2", cache_key="k")
    assert [a.cache_key for a in bench.state.stage("s2").attempts] == [None, None, "k"]


def test_the_stage_that_a_fork_is_from_runs():
    bench = at_second_stage(cached(), request={"fork": {"run": "old", "from": "s2"}})
    assert bench.running["s2"].cache == "store"


def test_clones_that_are_made_again_run():
    stages = clone_chain()
    stages[1]["cache"] = True
    bench = at_second_stage(stages, {"items": [{}]})
    assert bench.running["each~1"].cache == "reuse"
    bench.finish()
    bench.order("retry", "each")
    assert bench.running["each~2"].cache == "store"


def test_what_a_key_does_not_describe_stays_out_of_the_cache():
    assert at_second_stage(cached(), branch=None).running["s2"].cache is None

    bench = at_second_stage(cached(**CHECKED))
    bench.miss("s2")
    assert bench.running["s2"].cache is None

    bench = at_second_stage(cached({"run": "true", "cache": True, "route": [loop("s2")]}))
    bench.succeed("s2")
    bench.succeed("s3", back=True, cache_key="k")
    assert bench.state.stage("s3").last.cache_key is None
    assert bench.running["s2"].cache is None

    bench = at_second_stage(cached(verdict={}))
    bench.succeed("s2", {"status": "FAIL", "blockers": ["No."]}, cache_key="k")
    assert bench.state.stage("s2").last.cache_key is None

    bench = at_second_stage(cached(run=None, system_prompt="Ask.", gate_kinds=["confirm"]))
    asked = {"question": Question(kind="confirm"), "logs": {"conversation.json": "c"}}
    bench.end("s2", "waiting", cache_key="k", **asked)
    bench.answer("s2-1", "approve")
    assert bench.running["s2"].cache is None
    assert bench.state.stage("s2").last.cache_key is None


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"consequential": True}, "`s2` is consequential, so it is never cached"),
        ({"run": None, "ask": "Go?"}, "`s2` asks a person, so it is never cached"),
        ({"cache": ["src"]}, "must be true, false, or like {inputs: [src, Makefile]}"),
        ({"cache": {"paths": ["src"]}}, "is `inputs` here"),
        ({"cache": {"inputs": []}}, "`inputs`"),
        ({"cache": {"inputs": ["../src"]}}, "inside the repository"),
        ({"cache": {"inputs": ["!docs"]}}, "List each place by itself"),
    ],
)
def test_validation_says_what_cannot_be_cached(keys, said):
    assert any(said in found.message for found in findings(pipeline_file(cached(**keys))))


def test_work_by_hand_only_gets_a_warning():
    files = pipeline_file(cached(run=None, system_prompt="Do.", agent="manual"))
    assert compiled(files).by_id["s2"].cache is True
    assert "is done by hand" in findings(files, "warning")[0].message
