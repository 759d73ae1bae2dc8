"""What each page says, through a real server."""

import json
import re
import shlex
from html import unescape
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml

from sfg.gitstore.objects import Objects
from support.dashboard import links_in, words
from support.project import chain, diamond, until

pytestmark = pytest.mark.slow
RUN = "/runs/fold-accents"


def listed(response):
    return re.findall(r'<li id="run-([^"]+)"', response.text)


def in_order(text, *parts):
    places = [text.index(part) for part in parts]
    return places == sorted(places)


def copyable(response):
    return [unescape(text) for text in re.findall(r'copyable"><pre>([^<]*)', response.text)]


def test_the_list_has_first_what_needs_a_person(shown):
    page = shown.get("/")
    assert listed(page)[0] == "fold-accents"
    assert in_order(words(page), "Needs a person", "Merge this change?", "Finished", "nightly")
    assert "<title>(1) Runs · slugify</title>" in page.text


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("state=failed", {"nightly"}),
        ("pipeline=release", {"release-1-1"}),
        ("q=ACCENTED+slugs", {"fold-accents"}),
        ("q=accented+nightly", set()),
        ("until=2020-01-01", set()),
        ("since=2020-01-01&state=waiting", {"fold-accents"}),
        ("q=&state=&pipeline=&since=&until=", {"fold-accents", "nightly", "release-1-1"}),
    ],
)
def test_filters(shown, query, found):
    page = shown.get(f"/?{query}")
    assert set(listed(page)) == found
    assert ("No run matches" in page.text) == (not found)


@pytest.mark.parametrize(
    ("address", "status", "said"),
    [
        ("/?state=lost", 422, "use one of waiting"),
        ("/?since=yesterday", 422, "since"),
        ("/?page=0", 422, "page"),
        ("/runs/nightlu", 404, "Did you mean nightly?"),
        ("/runs/nightly/stages/absent", 404, "It has: test, audit, report"),
        ("/runs/nightly/stages/audit/attempts/2", 404, "Its last is 1"),
        ("/runs/nightly/gates/g", 404, "has no gate"),
        ("/runs/release-1-1/diff?page=2", 404, "The last is 1"),
        ("/elsewhere", 404, "nothing at this address"),
    ],
)
def test_a_wrong_address_is_explained(shown, address, status, said):
    page = shown.get(address)
    assert page.status_code == status
    assert said in words(page)


def test_a_run(shown, showcase):
    page = shown.get(RUN)
    asked_in = showcase.git("rev-parse", "--short=7", "HEAD")
    for said in (
        "Asked by Test User <user@example.com>",
        f"runs/fold-accents.run.yaml in {asked_in}",
        f"${showcase.status('fold-accents')['cost_usd']:.2f} of $2.00",
        "3 clones",
        "1 replay",
        "if risk == 'high'",
        "3 files changed so far",
    ):
        assert said in words(page)
    assert "<title>security: skipped</title>" in page.text
    assert re.search(r'aria-label="Attempt 1, failed: \S+ Attempt 2, succeeded', page.text)


def test_a_failure_and_its_evidence_come_first(shown):
    said = words(shown.get("/runs/nightly"))
    assert in_order(said, "verify_failed", "failed pinned", "Asked by", "Timeline")
    assert "requirements.lock" in said.partition("failed pinned")[2].partition("Asked by")[0]


def test_a_run_with_no_result_shows_its_changes_so_far(project, serve):
    project.run(chain("echo first > a", "echo second > b; false", "true"), code=1)
    web = serve(project)
    assert "2 files changed so far" in words(web.get("/runs/r"))
    assert in_order(words(web.get("/runs/r/diff")), "Changes so far up to s2", "first", "second")


def test_each_attempt_has_its_own_evidence_and_diff(shown):
    first, second = (f"{RUN}/stages/build~1/attempts/{n}" for n in (1, 2))
    assert "NameError" in words(shown.get(first))
    assert "passed tests" in words(shown.get(second))
    assert "unicodedata.normalize" in words(shown.get(f"{first}/diff"))
    assert '<b>+</b><span><span class="tk">import</span>' in shown.get(f"{second}/diff").text
    assert "build~3" in words(shown.get(f"{RUN}/stages/build"))


def test_an_agents_prompt_transcript_and_artifacts(shown):
    here = f"{RUN}/stages/plan/attempts/1"
    assert "You are the team's architect." in words(shown.get(f"{here}/prompt"))
    transcript = shown.get(f"{here}/transcript")
    assert in_order(words(transcript), "I will read", "read slugify.py", "read tests.py failed")
    assert transcript.text.count('<details class="card call">') == 6
    plan = shown.get(f"{here}/artifacts/plan.md").text
    assert '<td class="right">low</td>' in plan
    assert '<img src="data:image/svg+xml;base64,' in plan


def test_a_gate_shows_what_is_under_review(shown):
    said = words(shown.get(f"{RUN}/gates/sign-off-1"))
    assert in_order(said, "Merge this change?", "Fold accents in slugs", "import unicodedata")
    assert "approve by Test User" in words(shown.get("/runs/release-1-1/gates/sign-off-1"))


def test_a_question_is_shown_as_it_was_asked(project, serve):
    question = "Delete src/*/cache/* and pkg/__init__.py? [2*3*4](a) `b`"
    project.run(chain({"ask": question}), code=2)
    assert question in words(serve(project).get("/runs/r/gates/s1-1"))


def test_the_command_the_file_and_the_link_each_answer_the_gate(project, serve):
    project.git("remote", "add", "origin", "git@github.com:acme/shop.git")
    others = {f"runs/{name}.run.yaml": {"pipeline": "p"} for name in ("file", "link")}
    project.run(chain({"ask": "Go?"}), others, code=2)
    web = serve(project)

    project.sfg(*shlex.split(copyable(web.get("/runs/r/gates/s1-1"))[0])[1:])
    files = {"runs/mine.decision.yaml": copyable(web.get("/runs/file/gates/s1-1"))[1]}
    links = [urlsplit(link) for link in links_in(web.get("/runs/link/gates/s1-1").text)]
    approve, reject = (link for link in links if link.netloc == "github.com")
    assert approve.path == "/acme/shop/new/main"
    assert yaml.safe_load(parse_qs(reject.query)["value"][0])["answer"] == "reject"
    filled_in = parse_qs(approve.query)
    project.commit(files | {filled_in["filename"][0]: filled_in["value"][0]})
    project.sfg("reconcile")
    assert set(project.states().values()) == {"succeeded"}


def test_the_catalog(shown):
    said = words(shown.get("/catalog"))
    assert "broken.pipeline.yaml:2:29 Unknown key rout. Did you mean route?" in said
    feature = shown.get("/catalog/feature.pipeline.yaml")
    assert "up to 4 clones" in words(feature)
    assert copyable(feature) == ['sfg run feature --goal "GOAL"']
    assert "once its errors are fixed" in words(shown.get("/catalog/broken.pipeline.yaml"))


@pytest.mark.parametrize("by", ["pipeline", "stage"])
def test_insights_and_sfg_stats_have_the_same_figures(shown, showcase, by):
    rows = showcase.sfg("stats", "--by", by).stdout.splitlines()[1:-2]
    assert len(rows) > 1
    said = words(shown.get(f"/insights?by={by}"))
    for row in rows:
        assert " ".join(row.split()) in said


def test_empty_pages_say_what_to_do(project, serve):
    web = serve(project)
    assert "sfg run PIPELINE" in words(web.get("/"))
    assert "sfg init" in words(web.get("/catalog"))
    assert "once a run has ended" in words(web.get("/insights"))


def test_a_bare_clone_is_enough(showcase, serve):
    web = serve(showcase.clone("--mirror", name="mirror.git"))
    assert len(listed(web.get("/"))) == 3
    assert "import unicodedata" in words(web.get(f"{RUN}/gates/sign-off-1"))
    assert "NameError" in words(web.get(f"{RUN}/stages/build~1/attempts/1/log"))
    assert "feature" in words(web.get("/catalog"))


def test_a_mirror_follows_a_run_into_the_archive(project, serve):
    project.settings["keep_runs"] = 1
    project.run(chain({"ask": "Go?"}), code=2)
    mirror = project.clone("--mirror", name="runs.git")
    web = serve(mirror)
    assert "Needs a person" in words(web.get("/"))
    project.sfg("answer", "r", "s1-1", "approve")
    project.sfg("reconcile")
    project.commit({"runs/later.run.yaml": {"pipeline": "absent"}})
    project.sfg("reconcile", code=1)
    mirror.git("fetch", "--prune")
    assert mirror.git("for-each-ref", "refs/sfg/runs/r") == ""
    assert listed(web.get("/?state=succeeded")) == ["r"]


def test_a_partial_clone_says_what_it_lacks_and_how_to_get_it(project, serve):
    project.run(chain("seq 9000 | tee many > $SFG_ARTIFACTS/n", {"ask": "Go?"}), code=2)
    project.git("config", "uploadpack.allowFilter", "true")
    clone = project.clone("--mirror", "--filter=blob:limit=20k")
    web, cure = serve(clone), "git fetch --refetch --no-filter"
    assert in_order(words(web.get("/runs/r/gates/s2-1")), "Go?", cure, "sfg answer r s2-1")
    assert cure in words(web.get("/runs/r/diff"))
    clone.git(*cure.split()[1:])
    assert "1 file changed" in words(web.get("/runs/r/gates/s2-1"))


def test_a_queued_run_says_what_it_waits_for(team, project, serve):
    team.request(chain("true"), runs_on=["gpu"])
    project.sfg("reconcile")
    web = serve(project)
    for address in ("/", "/runs/r"):
        assert "For a controller labelled gpu." in words(web.get(address))
    assert "Not pushed" not in words(serve(team.origin).get("/"))


def test_paging_goes_on_through_the_archive(project, serve):
    project.settings["keep_runs"] = 3
    project.request(chain("echo kept > file"), name="old")
    project.sfg("reconcile")
    project.commit({f"runs/n{n}.run.yaml": {"pipeline": "absent"} for n in range(55)})
    project.sfg("reconcile", code=1)
    assert "runs/old" not in project.git("for-each-ref", "refs/sfg/runs")
    web = serve(project)
    first, second = web.get("/"), web.get("/?page=2")
    assert "/?page=2" in links_in(first.text)
    assert (len(listed(first)), listed(second)[-1]) == (50, "old")
    assert len({*listed(first), *listed(second)}) == 56
    assert listed(web.get("/?state=succeeded")) == ["old"]
    assert "kept" in words(web.get("/runs/old/diff"))
    assert web.get("/api/stats").json()["total"]["count"] == 1


def test_a_corrupt_run_is_one_error_row(project, serve):
    project.run(chain("true"))
    blob = project.git("hash-object", "-w", "--stdin", input="{")
    tree = project.git("mktree", input=f"100644 blob {blob}\trun.json\n")
    project.git("update-ref", "refs/sfg/runs/cut", project.git("commit-tree", "-m", "Cut", tree))
    project.git("update-ref", "refs/sfg/runs/blob", blob)
    project.write({".git/refs/sfg/runs/gone": "1" * 40 + "\n", ".git/refs/sfg/runs/empty": ""})
    web = serve(project)
    page = web.get("/")
    assert sorted(listed(page)) == ["blob", "cut", "empty", "gone", "r"]
    assert page.text.count("</svg>unreadable</span>") == 4
    assert "run.json is damaged" in words(web.get("/runs/cut"))
    assert sorted(web.get("/api/runs").json()["unreadable"]) == ["blob", "cut", "empty", "gone"]
    for address in ("/runs/r", "/insights", "/metrics", "/api/waiting"):
        assert web.get(address).status_code == 200


def test_a_damaged_run_hides_no_other_question(project, serve):
    project.run(chain({"ask": "Go?"}), {"runs/cut.run.yaml": {"pipeline": "p"}}, code=2)
    objects, ref = Objects(project.path / ".git"), "refs/sfg/runs/cut"
    tree = objects.write_tree({"stages/s1/stage.json": b"{"}, project.git("rev-parse", ref))
    project.git("update-ref", ref, project.git("commit-tree", "-m", "Cut", tree))
    given = serve(project).get("/api/waiting").json()
    assert ([run["id"] for run in given["runs"]], list(given["unreadable"])) == (["r"], ["cut"])
    assert in_order(project.sfg("status", "--waiting").stdout, "Go?", "stage.json is damaged")


def test_huge_logs_and_diffs_are_paged(project, serve):
    project.run(
        chain("seq 30000; seq 30000 > many; seq -s, 100000 > wide; seq 9000 > $SFG_ARTIFACTS/n")
    )
    web, here = serve(project), "/runs/r/stages/s1/attempts/1"
    assert words(web.get(f"{here}/log")).endswith("29999 30000")
    assert words(web.get(f"{here}/log?part=2")).endswith("1999 2000")
    assert "Page 1 of 9" in words(web.get(f"{here}/artifacts/n"))
    pages = [web.get(f"/runs/r/diff?page={n}") for n in range(1, 32)]
    assert max(len(page.content) for page in pages) < 200_000
    added = [n for page in pages for n in re.findall(r"<b>\+</b><span>(\d+)<", page.text)]
    assert added == [str(n) for n in range(1, 30001)]
    assert "more characters" in words(pages[-1])


def test_a_run_whose_controller_has_gone_needs_a_person(project, serve):
    project.request(diamond(project.blocking(), "true"))
    controller, web = project.start("reconcile"), serve(project)
    project.await_blocked()
    page = web.get("/")
    assert "In progress" in words(page)
    controller.kill()
    project.unblock()
    seen = {"If-None-Match": page.headers["etag"]}
    until(lambda: "Its controller has gone" in web.get("/", headers=seen).text)


def test_with_a_remote_it_can_keep_fetching(team, project, serve):
    team.request(chain("true"))
    web = serve(team.clone("reader"), "--fetch")
    project.sfg("reconcile")
    until(lambda: [run["state"] for run in web.get("/api/runs").json()["runs"]] == ["succeeded"])
    assert json.loads(web.get("/api/runs/r").text)["remote"]["name"] == "origin"
