"""The public web chat: its rules in this process, and whole conversations with `sfg watch`."""

import contextlib
import functools
import json
import os
import re
import threading

import httpx2
import pytest
from fastapi import FastAPI
from playwright.sync_api import expect
from starlette.testclient import TestClient

from sfg.catalog.agent_codes import AgentError
from sfg.controller.agents import pool as pools
from sfg.controller.engine.attended import Attended
from sfg.controller.ingress import chat
from sfg.controller.operations import registry
from sfg.gitstore.repository import Repository
from sfg.gitstore.sessions import erasure as session_erasure
from sfg.gitstore.sessions.reader import Sessions
from sfg.gitstore.store import Store
from support.dashboard import chromium
from support.model import Reply, call
from support.project import ROOT, until
from support.talk import agent
from support.talks import Talk, turn

SLUG = "unguessable0slug0chat"
API = f"/api/public/chat/{SLUG}"
ANN, BOB = ({"x-visitor-id": f"{name}-0123456789abcdef"} for name in ("ann", "bob"))
AXE = ROOT / ".tools/axe/node_modules/axe-core/axe.min.js"
expect.set_options(timeout=90_000)


def desk(name="desk", chat=None, **fields):
    web_chat = {"enabled": True, "slug": SLUG} | (chat or {})
    return agent(name, greeting="Ask me about your order.", web_chat=web_chat, **fields)


def refusal(response):
    return response.status_code, response.json()["code"].removeprefix("web_chat.")


def new_thread(client, visitor=ANN):
    response = client.post(f"{API}/threads", headers=visitor)
    assert response.status_code == 201, response.text
    return f"{API}/threads/{response.json()['thread']['id']}"


def say(client, thread, text, visitor=ANN):
    return client.post(f"{thread}/messages", json={"text": text}, headers=visitor)


@pytest.fixture
def attended(project, monkeypatch):
    for key, value in project.env.items():
        monkeypatch.setenv(key, value)
    project.notices = []

    def open_store():
        return Store(Repository(project.path))

    return Attended(open_store, project.notices.append, lambda: None, threading.Event())


@pytest.fixture
def pool(attended):
    with contextlib.closing(pools.Pool(attended, registry)) as made:
        yield made


@pytest.fixture
def visit(attended, pool):
    """Gives clients of one app, by address. With no model, each turn fails as it starts."""

    @functools.cache
    def app():
        made = FastAPI()
        made.include_router(chat.routes(attended, pool))
        return made

    return lambda address="192.0.2.1": TestClient(app(), client=(address, 1))


def test_a_link_is_live_only_while_it_leads_to_one_enabled_chat(project, visit):
    client = visit()
    assert refusal(client.get(API)) == (404, "unavailable")
    project.commit(desk())
    about = {"agent": {"name": "Desk", "greeting": "Ask me about your order."}}
    assert client.get(API).json() == client.get(f"{API}/").json() == about
    page = client.get(f"/chat/{SLUG}/")
    assert (page.status_code, page.url.path) == (200, f"/chat/{SLUG}")
    assert "default-src 'none'" in page.headers["content-security-policy"]
    assert client.get("/chat/assets/index.html").status_code == 404
    thread = new_thread(client)
    for closing in (
        desk(enabled=False),
        desk(chat={"enabled": False}),
        desk(chat={"slug": "another0slug0entirely"}),
        desk() | desk("copy"),
    ):
        project.commit(closing)
        assert client.get(f"/chat/{SLUG}").status_code == 404
        for response in (
            client.get(API),
            client.get(thread, headers=ANN),
            say(client, thread, "x"),
        ):
            assert refusal(response) == (404, "unavailable")
    assert project.notices == [
        "copy, desk share a `web_chat.slug`, so it is closed. Give each its own."
    ]


def test_threads_are_their_visitors_alone_and_tell_nothing_of_a_failure(project, visit):
    project.commit(desk(limits={"max_turns": 2}))
    client = visit()
    first, second = new_thread(client), new_thread(client)
    assert client.get(first, headers=ANN).json()["messages"] == []
    assert project.git("for-each-ref", "refs/sfg") == ""

    failed = say(client, first, " Où est ma commande ? ")
    assert refusal(failed) == (500, "failed")
    assert "model" not in failed.text
    assert failed.headers["content-type"] == "application/json"
    assert "turn 1 failed: agent.backend_unavailable" in project.notices[0]
    listed = client.get(f"{API}/threads", headers=ANN).json()["threads"]
    assert [f"{API}/threads/{each['id']}" for each in listed] == [first, second]
    read = client.get(first, headers=ANN).json()
    assert (read["thread"], read["status"]) == (listed[0], "open")
    assert [(m["role"], m["text"]) for m in read["messages"]] == [("user", "Où est ma commande ?")]
    say(client, first, "Hello?")
    assert refusal(say(client, first, "Hello!")) == (409, "limit_reached")

    [session] = Sessions(Store(Repository(project.path))).listed().sessions
    assert session.source == "web"
    assert ANN["x-visitor-id"] not in project.git("log", "-p", "--all", "--decorate=full")
    assert client.get(f"{API}/threads", headers=BOB).json() == {"threads": []}
    for thread in (first, second, f"{API}/threads/{session.id}", f"{API}/threads/*"):
        assert refusal(client.get(thread, headers=BOB)) == (404, "unavailable")
        assert refusal(say(client, thread, "Mine now", BOB)) == (404, "unavailable")

    session_erasure.drop(Store(Repository(project.path)), [session.id])
    assert refusal(say(client, first, "Back again")) == (404, "unavailable")


def test_bad_input_is_refused_and_starts_no_turn(project, visit):
    project.commit(desk(chat={"max_message_chars": 5}))
    client = visit()
    thread = new_thread(client)
    for visitor in ({}, *({"x-visitor-id": bad} for bad in ("short", "a" * 65, "a b" * 8))):
        assert refusal(client.get(f"{API}/threads", headers=visitor)) == (400, "invalid")
        assert refusal(client.post(f"{API}/threads", headers=visitor)) == (400, "invalid")
    for body in (
        b"",
        b"[]",
        b'{"text": 1}',
        b'{"text": " "}',
        b'{"text": "\\ud800"}',
        b'{"text": "\xff"}',
    ):
        assert refusal(client.post(f"{thread}/messages", content=body, headers=ANN)) == (
            400,
            "invalid",
        )
    for text in ("sixsix", "x" * 100_000):
        assert refusal(say(client, thread, text)) == (413, "message_too_long")
    assert client.get(thread, headers=ANN).json()["messages"] == []
    client.post(f"{thread}/messages", content=json.dumps({"text": "😀" * 5}), headers=ANN)
    assert client.get(thread, headers=ANN).json()["messages"][0]["text"] == "😀" * 5


def test_rates_are_for_a_visitor_doubled_for_threads_and_tripled_for_an_address(project, visit):
    project.commit(desk(chat={"rate_limit_per_minute": 1}))
    visitors = [{"x-visitor-id": f"visitor-number-{n}"} for n in range(4)]
    clients = [visit(f"2001:db8::{n + 1}") for n in range(4)]
    threads = [new_thread(*each) for each in zip(clients, visitors, strict=True)]
    new_thread(clients[0], visitors[0])
    refused = clients[0].post(f"{API}/threads", headers=visitors[0])
    assert refusal(refused) == (429, "rate_limited")
    assert 1 <= refused.json()["retryAfterSec"] == int(refused.headers["retry-after"]) <= 60

    def status(n, client=None):
        return say(client or clients[n], threads[n], "Hello", visitors[n]).status_code

    assert [status(n) for n in (0, 0, 0, 1, 2, 3)] == [500, 429, 429, 500, 500, 429]
    assert [status(n, visit("2001:db8:1::1")) for n in (0, 3)] == [429, 500]


def test_a_visitor_has_fifty_threads(project, visit):
    project.commit(desk(chat={"rate_limit_per_minute": 120}))
    client = visit()
    say(client, new_thread(client), "This one is written.")
    for _ in range(49):
        new_thread(client)
    assert refusal(client.post(f"{API}/threads", headers=ANN)) == (409, "limit_reached")
    new_thread(client, BOB)


def test_only_its_own_origin_and_the_listed_ones_may_call(project, visit, monkeypatch):
    typed = (
        "https://Shop.example/, http://localhost:3000 ,https://b.example:443,null,*,shop.example"
    )
    monkeypatch.setenv("SFG_PUBLIC_CHAT_ORIGINS", typed)
    project.commit(desk())
    client = visit()
    assert [re.search("`(.*)`", said)[1] for said in project.notices] == [
        "null",
        "*",
        "shop.example",
    ]
    for origin in ("https://shop.example", "http://localhost:3000", "https://b.example"):
        asked = client.options(f"{API}/threads", headers={"origin": origin})
        assert "x-visitor-id" in asked.headers["access-control-allow-headers"]
        failed = say(client, new_thread(client), "Hello", ANN | {"origin": origin})
        for response in (asked, failed):
            assert response.headers["access-control-allow-origin"] == origin
        assert origin in asked.headers["content-security-policy"].partition("frame-ancestors")[2]
    behind_a_proxy = {"origin": "https://chat.example", "sec-fetch-site": "same-origin"}
    for own in ({"origin": "http://testserver"}, behind_a_proxy):
        new_thread(client, ANN | own)
    for origin in ("null", "https://shop.example.net", "http://shop.example"):
        for method in ("OPTIONS", "POST"):
            response = client.request(method, f"{API}/threads", headers=ANN | {"origin": origin})
            assert refusal(response) == (400, "invalid")
            assert "access-control-allow-origin" not in response.headers


def test_the_pool_lends_a_session_to_one_and_keeps_only_the_latest_warm(project, pool):
    project.commit(agent("helper"))
    talks = [Talk(project, f"helper-{n}") for n in range(pools.AT_ONCE + 1)]
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(pool.holding(talk.id)) for talk in talks[:-1]]
        for talk in (talks[0], talks[-1]):
            with pytest.raises(AgentError, match="session_busy"), pool.holding(talk.id):
                pass
        held[0].stop.set()
    talks[0].add(turn("Said elsewhere", "Yes."))
    with pool.holding(talks[0].id) as again, pool.holding(talks[-2].id) as reopened:
        assert (again, again.stop.is_set()) == (held[0], False)
        assert again.state.turn.message == "Said elsewhere"
        assert reopened not in held


@pytest.fixture
def public(project, model):
    """A client of `sfg watch --ingress`, with an agent that asks first and a guarded one."""
    tools = {"tools": {"builtin": ["read", "write"]}, "approvals": {"ask_first": ["write"]}}
    guarded = desk("vault", {"slug": "g" * 16}, guardrails={"block_patterns": ["hunter2"]})
    project.settings["sandbox"] = "off"
    project.commit(desk(**tools) | guarded | {"notes.txt": "TOOL RESULT"})
    watch = project.start("watch", "--ingress", "127.0.0.1:0")
    log = project.scratch / "sfg-0.out"
    found = until(lambda: re.search(r"ingress is at (\S+)", log.read_text()))
    with httpx2.Client(base_url=found[1], trust_env=False, timeout=120) as client:
        yield client
    watch.terminate()
    watch.wait(60)
    assert "Traceback" not in log.read_text(), log.read_text()


def last_turn(project):
    sessions = Sessions(Store(Repository(project.path)))
    return sessions.load(sessions.listed().sessions[0].id).state


@pytest.mark.slow
def test_a_turn_streams_waits_for_an_operator_and_stops_with_its_connection(project, model, public):
    for private in ("", "api/runs", "api/sessions", "api/approvals", "api/agents", "agents", "mcp"):
        assert {public.request(m, f"/{private}").status_code for m in ("GET", "POST")} == {404}
    for private in (
        "openapi.json",
        "docs",
        "metrics",
        "triggers",
        "api/triggers",
        "static/page.js",
    ):
        assert public.get(f"/{private}").status_code == 404

    looking = Reply(text="Let me look.", calls=[("read", {"path": "notes.txt"})])
    model.script("desk", looking, Reply(text="It ships today."))
    thread = new_thread(public)
    response = say(public, thread, "Where is it?")
    assert response.headers["content-type"] == "application/x-ndjson"
    *deltas, done = map(json.loads, response.text.splitlines())
    assert "".join(line["text"] for line in deltas) == "Let me look.\n\nIt ships today."
    assert done == {
        "type": "done",
        "message": public.get(thread, headers=ANN).json()["messages"][1],
    }
    assert done["message"]["text"] == "It ships today."
    assert set(done["message"]) == {"id", "role", "text", "createdAt"}

    model.script("desk", call("write", path="refund.txt", content="10"), Reply(text="Refunded."))
    with public.stream("POST", f"{thread}/messages", json={"text": "Refund"}, headers=ANN) as open_:
        lines = (line for line in map(json.loads, open_.iter_lines()) if line.get("text") != "")
        assert next(lines) == {"type": "waiting"}
        assert refusal(say(public, thread, "approve")) == (409, "busy")
        waiting = public.get(thread, headers=ANN)
        assert waiting.json()["status"] == "waiting"
        assert not re.search("refund.txt|notes.txt|TOOL RESULT|usd|token", waiting.text)
        project.sfg("agents", "approve", last_turn(project).session.id)
        assert list(lines)[-1]["message"]["text"] == "Refunded."

    vault = f"/api/public/chat/{'g' * 16}/threads"
    vault += "/" + public.post(vault, headers=ANN).json()["thread"]["id"]
    model.script("vault", Reply(text="It is hunter2."), Reply(text="Late", hold=model.closing.wait))
    blocked = say(public, vault, "The password?")
    assert "web_chat.failed" in blocked.text
    assert not re.search("hunter2|guardrail", blocked.text + public.get(vault, headers=ANN).text)

    with contextlib.suppress(httpx2.ReadTimeout):
        public.post(f"{vault}/messages", json={"text": "Go on"}, headers=ANN, timeout=1)
    until(lambda: last_turn(project).turn.state == "cancelled")


@pytest.mark.slow
def test_chromium_holds_a_chat_that_a_second_visitor_cannot_read(project, model, public):
    script = "<img src=x onerror=window.ran=1>"
    reply = f"It is **on its way**. {script}\n\n```sh\ntrack 42\n```\nSee https://shop.example/42."
    model.script("desk", Reply(text=reply), call("write", path="r.txt", content="10"))
    model.script("desk", Reply(text="Refunded."), Reply(text="Late", hold=model.closing.wait))
    with chromium() as browser:
        page, other, faults = browser.new_page(), browser.new_page(), []
        page.on("console", lambda said: said.type == "error" and faults.append(said.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda r: r.url.startswith(str(public.base_url)) or faults.append(r.url))
        if AXE.exists() or os.environ.get("CI"):
            page.add_init_script(path=AXE)
        page.goto(f"{public.base_url}chat/{SLUG}")
        expect(page.locator("#greeting")).to_have_text("Ask me about your order.")
        expect(page.get_by_label("Message", exact=True)).to_be_focused()

        def send(text):
            expect(page.locator("#status.busy")).to_have_count(0)
            page.get_by_label("Message", exact=True).fill(text)
            page.keyboard.press("Enter")

        send("Where is order 42?")
        answers, threads = page.locator(".assistant"), page.locator("#threads a")
        expect(answers.get_by_role("link")).to_have_attribute("href", "https://shop.example/42")
        expect(answers.locator("pre")).to_have_text("track 42")
        expect(answers).to_contain_text(f"It is on its way. {script}")
        expect(threads).to_contain_text(["Where is order 42?"])

        other.goto(page.url)
        expect(other.get_by_role("alert")).to_have_text("There is no such conversation.")
        assert "42" not in other.locator("body").inner_text()

        send("Refund it.")
        expect(page.get_by_role("status")).to_contain_text("Waiting for a person")
        page.reload()
        expect(page.get_by_role("status")).to_contain_text("Waiting for a person")
        project.sfg("agents", "approve", last_turn(project).session.id)
        expect(answers.last).to_contain_text("Refunded.")

        for scheme, width in (("light", 1280), ("dark", 360)):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 740})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            found = page.evaluate("window.axe?.run({preload: false}).then(r => r.violations)")
            assert not found

        page.get_by_role("button", name="New chat").click()
        expect(answers).to_have_count(0)
        send("Something else")
        until(lambda: last_turn(project).turn.message == "Something else")
        page.get_by_role("button", name="Stop").click()
        expect(page.get_by_role("status")).to_have_text("This message got no reply.")
        page.get_by_role("button", name="Conversations").click()
        expect(threads).to_contain_text(["Something else", "Where is order 42?"])
        threads.last.click()
        expect(answers).to_have_count(2)
        assert (faults, page.evaluate("window.ran")) == ([], None)
