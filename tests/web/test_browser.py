"""Real Chromium on real runs."""

import os
import re
import shlex

import pytest
from playwright.sync_api import expect

from support import talks
from support.dashboard import chromium, crawl
from support.project import ROOT, chain

pytestmark = pytest.mark.slow
expect.set_options(timeout=60_000)
AXE = ROOT / ".tools/axe/node_modules/axe-core/axe.min.js"
SCRIPT = "<script>window.ran=1</script><img src=x onerror=window.ran=1>"
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="  # noqa: E501
VIEWS = [
    "",
    "?pipeline=feature",
    "runs/nightly",
    "runs/release-1-1",
    "runs/release-1-1/diff",
    "runs/release-1-1/compare",
    "runs/release-1-1/compare/nightly",
    "runs/fold-accents",
    "runs/fold-accents/gates/sign-off-1",
    "runs/fold-accents/stages/security",
    "runs/fold-accents/stages/build~1/attempts/1",
    *(f"runs/fold-accents/stages/plan/attempts/1{tab}" for tab in ("", "/transcript", "/log")),
    "catalog",
    "catalog/feature.pipeline.yaml",
    "insights",
]
AGENT_VIEWS = [
    "agents",
    "agents/helper",
    "agents/finder",
    "sessions/helper-a1",
    "sessions/helper-a1/turns/1",
    "sessions/helper-b2?page=2",
]


# The driver runs an event loop in this thread, so it must be gone before another module's tests.
@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """It fails the test on an error in its console, and on a request to another host."""
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        opened, faults = context.new_page(), []
        opened.on("console", lambda said: said.type == "error" and faults.append(said.text))
        opened.on("pageerror", lambda error: faults.append(error))
        own = ("http://127.0.0.1:", "data:", "file:")
        opened.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent.url))
        yield opened
        assert faults == []


def test_a_run_goes_from_running_to_waiting_to_succeeded_with_no_reload(project, serve, page):
    project.request(chain(f"{project.blocking()}; echo new > file", {"ask": "Keep it?"}, "true"))
    web = serve(project)
    page.goto(str(web.base_url))
    expect(page.locator("main")).to_contain_text("No runs yet")
    project.start("watch")
    page.get_by_role("link", name="r", exact=True).click()
    state, graph = page.locator("#run-state"), page.locator(".graph")
    expect(state).to_have_text("running")
    page.evaluate("window.isTheSamePage = true")
    expect(graph.locator(".is-running")).to_contain_text("s1")

    project.unblock()
    expect(state).to_have_text("waiting")
    expect(graph.locator(".is-waiting")).to_contain_text("s2")
    expect(page.get_by_role("link", name="Review and answer")).to_be_visible()

    project.sfg("answer", "r", "s2-1", "approve")
    expect(state).to_have_text("succeeded")
    expect(graph.locator(".is-succeeded")).to_have_count(3)
    expect(page.locator("#changes")).to_contain_text("1 file changed")
    expect(page).to_have_title("r succeeded · project")
    assert page.evaluate("window.isTheSamePage")


def test_the_log_is_live(project, serve, page):
    waits = [project.blocking(name) for name in ("first", "second")]
    project.request(chain(f"echo one; {waits[0]}; echo two; {waits[1]}"))
    controller, web = project.start("reconcile"), serve(project)
    project.await_blocked("first")
    page.goto(f"{web.base_url}runs/r/stages/s1/attempts/1/log")
    expect(page.locator("#log li")).to_have_text(["one"])
    refs = project.refs()
    project.unblock("first")
    expect(page.locator("#log li")).to_have_text(["one", "two"])
    assert project.refs() == refs
    project.unblock("second")
    assert controller.wait() == 0


def test_a_plain_git_fetch_shows_and_typing_goes_on(project, serve, page):
    project.run(chain({"ask": "Go?"}), code=2)
    clone = project.clone(state=True)
    page.goto(str(serve(clone).base_url))
    page.get_by_text("Filters").click()
    page.get_by_label("Search runs").press_sequentially("half a wo")

    project.sfg("answer", "r", "s1-1", "approve")
    project.sfg("reconcile")
    clone.git("fetch", "origin", "refs/sfg/*:refs/sfg/*")
    expect(page.locator("#finished #run-r")).to_contain_text("succeeded")
    page.keyboard.type("rd")
    expect(page.get_by_label("Search runs")).to_have_value("half a word")
    expect(page.get_by_label("Pipeline")).to_be_visible()


def test_it_says_when_the_server_has_gone(project, serve, browser):
    web = serve(project)
    with browser.new_page() as page:
        page.goto(str(web.base_url))
        web.process.terminate()
        expect(page.locator("#connection")).to_have_text("Not connected")


def test_script_stays_text(project, serve, page):
    name = "<img src=x onerror=window.ran=1>.txt"
    files = {
        "notes.md": f"{SCRIPT}\n\n[a](javascript:window.ran=1) ![b](https://example.com/b.png)",
        "page.html": SCRIPT,
        "drawing.svg": '<svg xmlns="http://www.w3.org/2000/svg" onload="window.ran=1"/>',
        name: "named",
    }
    command = f"""
        cp files/* "$SFG_ARTIFACTS"
        echo {PIXEL} | base64 -d > "$SFG_ARTIFACTS/pixel.png"
        echo {shlex.quote(SCRIPT)} | tee {shlex.quote(name)}
    """
    project.run(
        chain(command, {"ask": SCRIPT}),
        {f"files/{file}": content for file, content in files.items()},
        task={"goal": SCRIPT},
        code=2,
    )
    web, attempt = serve(project), "/runs/r/stages/s1/attempts/1"
    responses, said = crawl(web), {}
    for address, response in responses.items():
        if response.headers["content-type"].startswith("text/html") and "?" not in address:
            page.goto(str(response.url))
            assert page.evaluate("window.ran") is None, address
            live = "main :is(script, [onerror], [onload], [href^=javascript])"
            assert page.locator(live).count() == 0, address
            said[address.removeprefix(attempt)] = page.locator("main").inner_text()
    for view in ("/", "/runs/r", "/runs/r/gates/s2-1", "", "/log", "/diff"):
        assert SCRIPT in said[view], view
    assert SCRIPT in said["/artifacts/notes.md"]
    assert SCRIPT in said["/artifacts/page.html"]
    assert name in said[""]
    assert name in said["/diff"]

    for file in ("page.html", "drawing.svg"):
        headers = responses[f"{attempt}/raw/{file}"].headers
        assert headers["content-type"] == "application/octet-stream"
        assert headers["content-disposition"].startswith("attachment")
    page.goto(str(web.base_url.join(f"{attempt}/artifacts/pixel.png")))
    expect(page.locator("main img")).to_have_js_property("naturalWidth", 1)


def test_a_conversation_is_live_and_its_script_stays_text(project, serve, page):
    said = f"{SCRIPT}\n\n[a](javascript:window.ran=1) ![b](https://example.com/b.png)"
    texts = dict.fromkeys(("name", "description", "instructions"), SCRIPT)
    project.commit({"agents/helper.agent.yaml": talks.HELPER | texts})
    talk, web = talks.Talk(project, capture="full", author=SCRIPT), serve(project)
    page.goto(str(web.base_url))
    call = talks.called(2, SCRIPT, {SCRIPT: SCRIPT}, result=SCRIPT, code=SCRIPT, child=SCRIPT)
    talk.add(talks.turn(said, said, talks.thought(0, said), call), talks.waiting(SCRIPT))
    expect(page.locator("#approvals")).to_contain_text(SCRIPT)
    expect(page.locator("#approvals time")).to_contain_text(re.compile(r"in \d+ minutes"))
    for view in ("agents", "agents/helper", "sessions/helper-a1/turns/1", "sessions/helper-a1"):
        page.goto(f"{web.base_url}{view}")
        expect(page.locator("main")).to_contain_text(SCRIPT)
        assert page.locator("main :is(script, img, [onerror], [href^=javascript])").count() == 0
        assert page.evaluate("window.ran") is None

    expect(page.locator("#approval dd")).to_have_text(SCRIPT)
    steps = talks.thought(0), talks.called(2, "bash", asked="approve")
    talk.amend(talks.turn("Go", "All pass.", *steps))
    expect(page.locator("#turn-2 .reply")).to_have_text("All pass.")
    expect(page.locator("#approval")).to_have_count(0)


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 375)])
def test_axe_finds_no_serious_violation_and_nothing_overflows(
    shown, talks_shown, page, scheme, width
):
    if not AXE.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("`make test` fetches axe-core")
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 800})
    page.add_init_script(path=AXE)
    found = {}
    views = [f"{shown.base_url}{view}" for view in VIEWS]
    for view in views + [f"{talks_shown.base_url}{view}" for view in AGENT_VIEWS]:
        page.goto(view)
        if view not in views:
            page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width, view
        report = page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")
        assert report["passes"]
        for violation in report["violations"]:
            if violation["impact"] in ("serious", "critical"):
                found[view, violation["id"]] = [node["html"] for node in violation["nodes"]]
    assert found == {}


def test_by_keyboard_from_the_list_to_a_copied_answer(shown, page):
    def tab_to(name):
        focused = "(e => e.ariaLabel ?? e.textContent)(document.activeElement)"
        assert any(page.keyboard.press("Tab") or page.evaluate(focused) == name for _ in range(80))
        page.keyboard.press("Enter")

    page.goto(str(shown.base_url))
    with page.expect_navigation():
        tab_to("sign-off-1")
    tab_to("Copy the command")
    expect(page.get_by_text("Copied")).to_be_visible()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied.startswith("sfg answer fold-accents sign-off-1 approve --subject ")


def test_the_chosen_theme_is_kept(shown, page):
    background = "getComputedStyle(document.body).backgroundColor"
    page.goto(str(shown.base_url))
    light = page.evaluate(background)
    page.get_by_label("Switch between light and dark").click()
    page.goto(f"{shown.base_url}catalog")
    assert page.evaluate(background) != light


def test_an_export_works_from_a_folder(showcase, tmp_path, page):
    showcase.sfg("web", "--export", str(tmp_path))
    page.goto((tmp_path / "index.html").as_uri())
    page.get_by_role("link", name="fold-accents").click()
    page.get_by_role("link", name="build~1: succeeded").click()
    page.get_by_role("link", name="Changes").click()
    expect(page.locator(".diff .added")).to_contain_text("import unicodedata")
    expect(page.locator(".diff .added")).to_have_css("display", "grid")
