"""It only reads, only for those who may, and only the runs and the catalog."""

import re
import shutil
import socket

import pytest

from sfg.web import agent_api, api, metrics
from sfg.web.pages import agents, catalog, gates, insights, runs, sessions, stages
from support.dashboard import crawl
from support.project import chain
from support.talks import Talk, turn

pytestmark = pytest.mark.slow
TOKEN = "a-token-for-the-tests"


def files_of(project):
    files = (path for path in project.path.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def test_crawling_every_route_changes_nothing(showcase, project, serve):
    shutil.copytree(showcase.path, project.path, symlinks=True, dirs_exist_ok=True)
    Talk(project, "author-a1", revision=0).add(turn("Hello", "Hello"))
    before = project.refs(), project.every_object(), files_of(project)
    web = serve(project)
    responses = crawl(web)
    names = {"run_id": "release-1-1", "stage_id": "bump", "path": "release.pipeline.yaml"}
    names |= {"name": "slugify-1.1.0.tar", "other_id": "release-1-1"}
    names |= {"agent_id": "author", "session_id": "author-a1", "number": 1}
    for path in web.get("/openapi.json").json()["paths"]:
        address = path.format(**names | ({"stage_id": "package"} if "{name}" in path else {}))
        responses[address] = web.get(address)

    assert {a: r.status_code for a, r in responses.items() if r.status_code != 200} == {}
    paths = [address.partition("?")[0] for address in responses]
    for module in (
        api,
        agent_api,
        metrics,
        agents,
        catalog,
        gates,
        insights,
        runs,
        sessions,
        stages,
    ):
        for route in module.router.routes:
            assert any(map(route.path_regex.match, paths)), f"{route.path} was not visited"
    assert (project.refs(), project.every_object(), files_of(project)) == before
    for response in responses.values():
        policy = response.headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert "sandbox" in policy or not re.search(r"unsafe|http|\*", policy)


def test_a_partial_clone_fetches_nothing(project, serve):
    project.run(chain("echo said; echo new > file; echo note > $SFG_ARTIFACTS/note"))
    project.git("config", "uploadpack.allowFilter", "true")
    clone = project.clone("--mirror", "--filter=blob:none")
    before = files_of(clone)
    web = serve(clone)
    crawl(web)
    web.get("/runs/r/diff")
    assert files_of(clone) == before


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE"])
def test_no_other_method_is_taken(shown, method):
    assert shown.request(method, "/api/runs/nightly").status_code == 405


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:1", 200),
        ("[::1]:7340", 200),
        ("example.com", 400),
        ("localhost.example.com", 400),
        ("127.0.0.1.example.com", 400),
        ("example.com@localhost", 400),
        ("[", 400),
    ],
)
def test_the_host_header(shown, host, status):
    assert shown.get("/", headers={"Host": host}).status_code == status


def test_another_address_needs_a_token(project):
    assert "SFG_WEB_TOKEN" in project.sfg("web", "--host", "0.0.0.0", code=1).stderr
    project.env["SFG_WEB_TOKEN"] = "short"
    assert "16 or more" in project.sfg("web", code=1).stderr


def test_with_a_token_everything_but_the_health_check_needs_it(project, serve):
    project.env["SFG_WEB_TOKEN"] = TOKEN
    web = serve(project)
    for address in ("/", "/api/runs", "/metrics", "/openapi.json", "/static/page.js"):
        assert web.get(address).status_code == 401
        assert web.get(address, auth=("me", TOKEN[:-1])).status_code == 401
        assert web.get(address, auth=("me", TOKEN)).status_code == 200
    by_name = {"Authorization": f"Bearer {TOKEN}", "Host": "runs.example.com"}
    assert web.get("/", headers=by_name).status_code == 200
    assert web.get("/healthz").status_code == 200


def test_a_port_that_is_taken(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert "Try --port" in project.sfg("web", "--port", port, code=1).stderr


def test_an_address_reaches_only_the_runs_and_the_catalog(project, serve):
    project.write({".gitignore": ".env\n", ".env": "PRIVATE"})
    links = 'ln -s "$PWD/private.yaml" "$SFG_ARTIFACTS/link"; echo a > "$SFG_ARTIFACTS/a"'
    project.run(chain(links), {"private.yaml": "PRIVATE"})
    blob, head = project.git("rev-parse", "HEAD:private.yaml", "HEAD").split()
    web, attempt = serve(project), "/runs/r/stages/s1/attempts/1"
    for address in (
        "/catalog/private.yaml",
        "/catalog/.env",
        "/api/catalog/private.yaml",
        "/catalog/%2e%2e/%2e%2e/project/.env",
        "/static/%2e%2e/app.py",
        "/runs/%2e%2e%2f%2e%2e%2fheads%2fmain",
        f"/runs/{head}",
        f"{attempt}/raw/{blob}",
        f"{attempt}/raw/%2e%2e/envelope.json",
        f"{attempt}/raw/%2e%2e/%2e%2e/%2e%2e/%2e%2e/run.json",
        f"{attempt}/raw/%00",
        f"/api/runs/r/diff?of={head}",
        "/api/runs/r/diff?of=--output=made",
        "/runs/r/stages/%2e%2e",
        "/runs/r/stages/s1~%00",
    ):
        assert web.get(address).status_code == 404, address
    assert "PRIVATE" not in web.get(f"{attempt}/raw/link").text
