"""One record of the first release's state is spoiled. Then it is read, shown and worked on."""

import re
import zlib
from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from sfg.catalog.errors import SfgError
from sfg.catalog.manifest import Manifest
from sfg.gitstore import queries, records, spans, stats
from sfg.gitstore.codec import UnreadableRecordError
from sfg.gitstore.inbox_records import DecisionEntry, OrderEntry
from sfg.gitstore.sessions.reader import Sessions
from sfg.reconcilers import messages as m
from sfg.reconcilers.run import decide
from support.bundle import unbundle
from support.spoiling import State, fields_in, sfg

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]
NOW = datetime.now(UTC)
OF_A_RUN = ("", "/diff", "/compare/folded", "/stages/s1", "/stages/s2", "/stages/s1/attempts/1")


def pages_of(change):
    return {
        "runs": [f"/runs/{change.name}{page}" for page in OF_A_RUN],
        "sessions": [f"/sessions/{change.name}{page}" for page in ("", "/turns/1")],
        "meta": ["/runs/folded", "/runs/folded-failed"],
    }.get(change.kind, [])


@pytest.fixture
def state(inside, server, monkeypatch):
    unbundle(inside, server)
    inside.git("config", "maintenance.auto", "false")
    # With their runs gone, these would start again.
    inside.git("rm", "-rq", "runs")
    inside.commit()
    monkeypatch.setenv("HTTPS_PROXY", server.url)
    return State(inside, fields_in(records))


def read(store, change):
    if change.kind == "runs":
        stored = store.load(change.name)
        msgspec.json.encode(queries.detail_of(store, stored))
        spans.of_run(stored.state), list(stats.samples_of(stored.state, {}))
        if stored.state.run.base is not None:
            decide_about(store.plan(stored), stored.state)
    elif change.kind == "sessions":
        stored = (sessions := Sessions(store)).load(change.name)
        msgspec.json.encode(sessions.detail(stored, None))
        sessions.pinned(stored)
        for turn in sessions.turns_backwards(stored):
            spans.of_turn(stored.state.session, turn)
    elif change.kind == "inbox":
        return "refused" if store.inbox()[1] else None
    else:
        store.is_marked(), store.record("folded"), store.record("folded-failed")
        return "refused" if store.archived()[1] else None
    return None


def decide_about(plan, state):
    """With no news, with each order, and with an answer to each gate."""
    run, by = state.run, records.Origin(route="inbox")
    orders = [OrderEntry(run=run.id, verb=verb) for verb in ("cancel", "retry")]
    answers = [
        DecisionEntry(run=run.id, gate=gate.id, subject=gate.subject, answer="approve")
        for gate in state.gates.values()
    ]
    news = [[], *([m.Ordered(o, by)] for o in orders), *([m.Decided(a, by)] for a in answers)]
    lease, patience = records.Lease(holder="h", pid=1), timedelta(hours=1)
    situation = m.Situation(
        now=NOW, manifest=Manifest(), lease=lease, may_work=True, slots=4, patience=patience
    )
    merged, published = records.Merged(commit=str(run.base)), m.Published(True, None)
    for events in news:
        decision = decide(plan, state, events, situation, lambda _: merged, lambda _: published)
        msgspec.json.encode(decision.state.run)


CREATED = r'(?<="created_at": ")[^"]*'
DAMAGE = [
    ("runs/failed", "run.json", CREATED, "2026-01-01T00:00:00", "no such time"),
    ("runs/failed", "run.json", CREATED, "9999-12-31T23:59:59-14:00", "no such time"),
    ("runs/failed", "run.json", CREATED, "0001-01-01T00:00:00+14:00", "no such time"),
    ("runs/failed", "pipeline.json", '"to": "s2"', '"to": "x"', "leads to a stage that is not"),
    ("runs/failed", "pipeline.json", r'\["s2"\]', '["s1"]', "does not lead to it"),
    ("runs/failed", "stages/s2/stage.json", '"s2"', '"s1"', "holds another stage"),
    ("runs/waiting", "gates/s2-1.json", '"s2"', '"x"', "not one of its stages"),
    ("runs/waiting", "stages/s2/stage.json", '"waiting".*', '"running"}', "with no attempt"),
    ("runs/waiting", "gates/s2-1.json", '"ask"', '"budget"', "lacks what it is about"),
    ("runs/waiting", "stages/s2/stage.json", '"attempts"', '"x"', "lacks what it is about"),
]


def test_a_record_that_decodes_and_cannot_be_right_is_called_damaged(state):
    for *edit, words in DAMAGE:
        with pytest.raises(UnreadableRecordError, match=words):
            read(state.spoil(change := state.edited(*edit)), change)


@pytest.mark.parametrize("parent", ["x", "s2"])
def test_a_graph_that_cannot_be_drawn_is_called_damaged(state, parent):
    state.spoil(state.edited("runs/failed", "pipeline.json", r'\["s1"\]', f'["{parent}"]'))
    assert "is damaged" in sfg("status", "failed")


def test_text_that_looks_like_an_odd_time_is_only_text(state):
    change = state.edited("runs/failed", "run.json", '"flaky"', '"2026-01-01T00:00:00"')
    assert state.spoil(change).load("failed").state.run.pipeline == "2026-01-01T00:00:00"


def test_a_folded_run_whose_tip_is_no_id_is_not_found(state):
    change = state.edited("meta/index", "folded/9c/folded.json", '"tip": "', '"tip": "no id')
    with pytest.raises(SfgError):
        state.spoil(change).load("folded")


def test_stored_records(fuzz, state):
    def check(change):
        fate = read(state.spoil(change), change)
        pages = ["/", *pages_of(change)]
        state.dashboard.get(pages[zlib.crc32(change.content) % len(pages)])
        return fate

    fuzz(state.changes(), check, 60, shares=3)


def test_stored_records_under_the_verbs(fuzz, state):
    """A record that decodes, and is wrong all the same, gets much further than a torn one."""

    def check(change):
        name = change.name
        try:
            read(state.spoil(change), change)
        except SfgError:
            if zlib.crc32(change.content) % 4:
                return "refused at once"
        verbs = {
            "runs": [("status", name), ("next", name), ("verify", name), ("diff", name, "folded")],
            "sessions": [("agents", "sessions", "desk")],
        }.get(change.kind, [("status", "folded")])
        verbs += [
            ("status", "--all"),
            ("stats",),
            ("reconcile",),
            ("gc", "--runs-days", "0", "--dry-run"),
        ]
        said = "".join(sfg(*verb) for verb in verbs)
        return "reported" if re.search("damaged|cannot be read", said) else "taken"

    # A first attempt of `interrupted` would sleep.
    fuzz(state.changes(apart_from="/interrupted"), check, 8, shares=2)
