"""Spans from records, and their way to a real OTLP receiver."""

import json
import socket

import msgspec
import psutil
import pytest

from sfg.controller.telemetry.export import has_collector
from sfg.gitstore import spans
from sfg.gitstore.repository import Repository
from sfg.gitstore.sessions.records import Score
from sfg.gitstore.store import Store
from support.collector import Collector
from support.model import KEY, Reply, call, serving
from support.project import chain, is_running, until
from support.talks import at, called, session, thought, turn

SECRET = "words of a person"
BUSY = turn(
    SECRET,
    SECRET,
    thought(0, SECRET),
    called(2, "read", {"path": SECRET}, result=SECRET),
    called(3, "bash", {"command": SECRET}, asked="approve", result=SECRET, failed=True),
    called(8, "edit", asked="reject"),
    called(13, SECRET, outcome="refused", code="agent.tool_not_granted", result=SECRET),
    called(14, "agent:finder", child="finder-c3"),
    thought(15, SECRET),
    guarded=True,
    groundedness=Score(value=0.75, started_at=at(17), ended_at=at(18)),
)


@pytest.fixture
def collector(project):
    with serving(Collector()) as receiver:
        project.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = receiver.url
        yield receiver


def senders(project):
    log = str(project.home / "traces.log")
    return [p.pid for p in psutil.process_iter(["cmdline"]) if log in (p.info["cmdline"] or ())]


def test_a_turn_has_the_spans_of_the_reference():
    root, *rest = found = spans.of_turn(session(), BUSY)
    assert [(span.name, span.kind, span.error) for span in found] == [
        ("invoke_agent helper", "agent", None),
        ("chat", "model", None),
        ("execute_tool read", "tool", None),
        ("approval bash", "gate", None),
        ("execute_tool bash", "tool", "tool_error"),
        ("approval edit", "gate", None),
        ("execute_tool unknown", "tool", "agent.tool_not_granted"),
        ("invoke_agent finder", "sub_agent", None),
        ("chat", "model", None),
        ("guardrail", "guardrail", None),
        ("eval groundedness", "guardrail", None),
    ]
    assert {span.parent for span in rest} == {root.id}
    assert len({span.id for span in found}) == len(found)
    assert found[3].ended_at == found[4].started_at == at(7)
    stated = {
        key: value for span in found[:3] + found[-1:] for key, value in span.attributes.items()
    }
    assert stated.items() >= {
        ("gen_ai.agent.name", "helper"),
        ("stageflow.agent.revision", 1),
        ("gen_ai.system", "local"),
        ("gen_ai.request.model", "local/scripted"),
        ("gen_ai.usage.input_tokens", 1200),
        ("gen_ai.usage.output_tokens", 80),
        ("gen_ai.usage.cost_usd", 0.004),
        ("gen_ai.tool.name", "read"),
        ("gen_ai.evaluation.name", "groundedness"),
        ("gen_ai.evaluation.score.value", 0.75),
        ("stageflow.span.kind", "guardrail"),
    }


def test_ids_follow_from_the_records():
    def trace_id(name, **fields):
        return spans.of_turn(session(name), turn("Hi", **fields))[0].trace_id

    assert spans.of_turn(session(), BUSY) == spans.of_turn(session(), BUSY)
    assert len({trace_id("helper-a"), trace_id("helper-b"), trace_id("helper-a", number=2)}) == 3


def test_only_full_capture_has_any_text():
    failed = msgspec.structs.replace(BUSY, state="failed", code="agent.x", problem=SECRET)
    assert spans.of_turn(session(capture="off"), failed) == []
    assert SECRET not in repr(spans.of_turn(session(title=SECRET), failed))
    full = spans.of_turn(session(capture="full"), failed)
    assert (full[0].attributes["error.type"], full[0].message) == ("agent.x", SECRET)
    for span in full[0], full[2]:
        for key in ("gen_ai.input.messages", "gen_ai.output.messages"):
            assert SECRET in str(json.loads(span.attributes[key])[0]["parts"])
    assert SECRET not in repr([span for span in full if span.kind == "model"])
    [huge] = spans.of_turn(session(capture="full"), turn("x" * 10**6))
    assert len(json.loads(huge.attributes["gen_ai.input.messages"])[0]["parts"][0]["content"]) < 4e4


@pytest.mark.parametrize(
    ("step", "code", "outcome"),
    [
        ({"asked": "approve"}, None, "approved"),
        ({"asked": "reject"}, None, "denied"),
        ({"asked": "expired"}, None, "expired"),
        ({"asked": "expired", "outcome": "aborted"}, "agent.approval_expired", "expired"),
        ({"asked": "expired", "outcome": "aborted"}, None, "aborted"),
        ({"asked": "open"}, None, "pending"),
    ],
)
def test_each_outcome_of_an_approval_is_a_span(step, code, outcome):
    found = spans.of_turn(session(), turn("Go", None, called(0, "bash", **step), code=code))
    assert found[1].attributes["stageflow.approval.outcome"] == outcome
    assert len(found) == 2 + (outcome == "approved")


def test_a_guardrail_that_blocks_names_its_pattern():
    blocked = turn("Go", state="failed", code="agent.guardrail_blocked", blocked_by="sk-\\w+")
    root, guardrail = spans.of_turn(session(), blocked)
    assert root.error == guardrail.error == "agent.guardrail_blocked"
    assert guardrail.attributes["stageflow.guardrail.pattern"] == "sk-\\w+"


@pytest.mark.parametrize(
    ("variables", "is_sent"),
    [
        ({}, False),
        ({"EXPORTER_OTLP_ENDPOINT": " ", "SERVICE_NAME": "x"}, False),
        ({"EXPORTER_OTLP_ENDPOINT": "u"}, True),
        ({"EXPORTER_OTLP_TRACES_ENDPOINT": "u", "SDK_DISABLED": "false"}, True),
        ({"EXPORTER_OTLP_ENDPOINT": "u", "SDK_DISABLED": "TRUE"}, False),
        ({"EXPORTER_OTLP_ENDPOINT": "u", "TRACES_EXPORTER": "none"}, False),
    ],
)
def test_nothing_is_sent_unless_an_endpoint_is_named(monkeypatch, variables, is_sent):
    monkeypatch.setattr("os.environ", {f"OTEL_{name}": v for name, v in variables.items()})
    assert has_collector() == is_sent


@pytest.mark.slow
def test_a_run_is_sent_once_by_the_process_that_ends_it(project, collector):
    project.env |= {
        "OTEL_EXPORTER_OTLP_HEADERS": "x-team=blue,authorization=Bearer%20dummy",
        "OTEL_RESOURCE_ATTRIBUTES": "deployment.environment=test",
    }
    checked = {"run": "true", "verify": [{"id": "unit", "type": "command", "run": "true"}]}
    stages = chain(checked, {"ask": SECRET}, f"echo {SECRET}; exit 3")
    project.run(stages, task={"goal": SECRET}, code=2)
    assert senders(project) == []
    project.sfg("answer", "r", "s2-1", "approve")
    project.sfg("reconcile", code=None)
    project.sfg("reconcile", code=None)
    until(lambda: collector.spans and not senders(project))

    [root], [first], [last] = map(collector.named, ("run p", "stage s1", "stage s3"))
    [check], [gate] = collector.named("check unit"), collector.named("gate ask")
    assert (root.parent, first.parent, check.parent) == (None, root.id, first.id)
    assert (root.failed, first.failed, last.failed) == (True, False, True)
    assert (last.attributes["process.exit.code"], gate.attributes["sfg.gate.choice"]) == (
        3,
        "approve",
    )
    assert root.start <= first.start < first.end <= gate.start < gate.end <= last.start < root.end
    assert root.resource.items() >= {("service.name", "sfg"), ("deployment.environment", "test")}
    derived = spans.of_run(Store(Repository(project.path)).load("r").state)
    assert [(s.trace_id, s.id) for s in collector.spans] == [(s.trace_id, s.id) for s in derived]
    for path, headers, body in collector.requests:
        assert (path, headers["x-team"]) == ("/v1/traces", "blue")
        assert headers["authorization"] == "Bearer dummy"
        assert SECRET.encode() not in body


@pytest.mark.slow
def test_sfg_ends_while_its_one_sender_waits_for_a_silent_collector(project, collector):
    project.env |= {
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{collector.url}/own",
        "OTEL_SERVICE_NAME": "builds",
        "OTEL_EXPORTER_OTLP_TIMEOUT": "600",
    }
    collector.answering.clear()
    project.request(chain("true"), {f"runs/{n}.run.yaml": {"pipeline": "p"} for n in "ab"})
    project.sfg("reconcile")
    until(lambda: collector.requests)
    [sender] = senders(project)
    assert collector.spans == []
    collector.answering.set()
    until(lambda: not is_running(sender))
    assert sorted(span.attributes["sfg.run.id"] for span in collector.named("run p")) == [*"abr"]
    assert {path for path, *_ in collector.requests} == {"/own"}
    assert collector.spans[0].resource["service.name"] == "builds"


@pytest.mark.slow
def test_a_collector_that_refuses_is_only_logged(project):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        project.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        project.env["OTEL_EXPORTER_OTLP_TIMEOUT"] = "0.5"
        project.request(chain("true"))
        assert project.sfg("reconcile").stderr == ""
        until(lambda: not senders(project))
    assert "Failed to export" in (project.home / "traces.log").read_text()


@pytest.mark.slow
def test_a_real_turn_is_sent_after_its_command_has_ended(project, model, collector):
    helper = {
        "id": "helper",
        "name": "Helper",
        "enabled": True,
        "instructions": "Help.",
        "tools": {"builtin": ["read"]},
        "guardrails": {"block_patterns": ["forbidden"]},
        "observability": {"otlp": True, "capture": "full"},
    }
    project.commit({"agents/helper.agent.yaml": helper, "notes.txt": f"The key is {KEY}."})
    model.script("helper", call("read", path="notes.txt"), Reply(text="It holds a key."))
    collector.answering.clear()
    project.sfg("agents", "chat", "helper", "--message", f"Is {KEY} in the notes?")
    collector.answering.set()
    until(lambda: collector.spans and not senders(project))

    root, *rest = collector.spans
    assert (root.name, root.scope, root.failed) == (
        "invoke_agent helper",
        "stageflow.agents",
        False,
    )
    assert [span.name for span in rest] == ["chat", "execute_tool read", "chat", "guardrail"]
    assert all(root.start <= span.start <= span.end <= root.end for span in rest)
    assert "It holds a key." in root.attributes["gen_ai.output.messages"]
    assert "The key is [redacted]" in rest[1].attributes["gen_ai.output.messages"]
    assert rest[0].attributes["gen_ai.usage.cost_usd"] > 0
    assert not any(KEY.encode() in body for *_, body in collector.requests)
