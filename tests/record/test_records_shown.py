"""How `status` and the dashboard show forks, cache hits, signers, and what has been erased."""

import subprocess

import pytest

from support.dashboard import crawl, dashboard, links_in, words
from support.project import chain, need

pytestmark = pytest.mark.slow


def test_work_names_its_source_until_that_is_erased(project):
    project.env["SFG_SIGNING_SECRET"] = "a-secret-for-this-test-alone-0123456789"
    project.request(chain({"run": "echo made | tee a", "cache": True}, "echo again"), name="first")
    project.sfg("reconcile")
    project.sfg("fork", "first", "--from", "s2", "--id", "fork")
    assert "s1 is cached from first" in project.sfg("run", "p", "--id", "later").stdout
    assert "Sfg-Seal:" in project.git("log", "-1", "refs/sfg/runs/fork")

    fork = project.status("fork")
    assert fork["fork"] == {"run": "first", "from": "s2"}
    source = {"via": "fork", "run": "first", "stage": "s1", "attempt": 1}
    assert [stage["source"] for stage in fork["stages"]] == [source, None]
    said = project.sfg("status", "fork").stdout
    for part in ("fork of first from s2", "shared with first", "sfg diff first..fork"):
        assert part in said
    assert "cached from first" in project.sfg("status", "later").stdout

    with dashboard(project) as web:
        at_source, both = "/runs/first/stages/s1/attempts/1", "/runs/first/compare/fork"
        assert {at_source, both} <= set(links_in(web.get("/runs/fork").text))
        assert both in links_in(web.get("/runs/first").text)
        assert "Source cached from first" in words(web.get("/runs/later/stages/s1"))
        assert "shared" in words(web.get(both))
        assert not any("Sfg-Seal" in web.get(f"/runs/{run}").text for run in ("first", "fork"))
        groups = web.get("/api/stats?by=stage").json()["groups"]
        assert {group["name"]: group["count"] for group in groups} == {"p / s1": 1, "p / s2": 3}

        project.sfg("web", "--export", str(site := project.scratch / "site"))
        assert list(site.glob("runs/*/compare/**/*.html")) == [site / both[1:] / "index.html"]

        project.sfg("gc", "--logs-days", "0")
        for view in ("", "/log"):
            assert "The logs of first expired on" in words(web.get(at_source + view))
        project.sfg("purge", "later", "--yes")
        assert "It was purged on" in words(web.get("/runs/later"))
        assert "It was purged on" in words(web.get("/runs/first/compare/later"))
        assert {address for address, got in crawl(web).items() if got.is_error} == set()
    assert project.status("later")["reason"] == "purged"
    assert "sfg diff" not in project.sfg("status", "later").stdout


def test_a_gate_says_who_has_signed_and_who_is_needed(project):
    need("ssh-keygen")
    keys = {name: project.scratch / name for name in ("ada", "bob")}
    for key in keys.values():
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    listed = (f"{name} {key.with_suffix('.pub').read_text()}" for name, key in keys.items())
    project.settings["approvers"] = "signers"
    ask = {"ask": "Ship?", "approval": {"by": list(keys), "count": 2}}
    project.request(chain(ask), {"signers": "".join(listed)})
    project.sfg("reconcile", code=2)
    approve, needs = (
        ("answer", "r", "s1-1", "approve", "--continue", "--key"),
        "Needs 1 more of bob",
    )
    project.sfg(*approve, str(keys["ada"]), code=2)
    assert f"Agreed: ada. {needs}" in project.sfg("status", "r").stdout
    with dashboard(project) as web:
        for view in ("", "/gates/s1-1", "/stages/s1"):
            assert needs in words(web.get(f"/runs/r{view}"))
        assert "--write" in words(web.get("/runs/r/gates/s1-1"))
        project.sfg(*approve, str(keys["bob"]))
        assert "approve by ada, bob (inbox, verified)" in words(web.get("/runs/r"))
    assert "by ada, bob (inbox, verified)" in project.sfg("status", "r").stdout
