"""One dashboard for many projects."""

from functools import partial

from starlette.testclient import TestClient

from sfg.controller.engine.machine.personal import THIS_MACHINE
from sfg.web.projects import create_app
from sfg.web.reader import Reader
from sfg.web.visit import Site
from support.dashboard import links_in, words


def site_at(path):
    return Site(Reader(path, THIS_MACHINE, lambda *_: None))


def client_of(paths, token=None):
    app = create_app(lambda: {name: partial(site_at, path) for name, path in paths.items()}, token)
    return TestClient(app, "http://localhost")


def test_each_project_has_its_whole_dashboard_and_a_broken_one_spoils_no_other(
    showcase, talked, tmp_path
):
    paths = {"slugify": showcase.path, "two words": talked.path, "gone": tmp_path / "gone"}
    client = client_of(paths)
    front = client.get("/")
    said = words(front)
    assert f"gone unreadable There is no folder {tmp_path}/gone" in said
    assert "slugify waiting" in said
    assert "fold-accents" in said
    assert "helper-a1 asks to call" in said
    assert client.get("/", headers={"If-None-Match": front.headers["etag"]}).status_code == 304

    for link in links_in(front.text):
        assert client.get(link).status_code == (500 if link == "/p/gone/" else 200), link
    for root in ("/p/slugify/", "/p/two%20words/"):
        links = set(links_in(client.get(root[:-1]).text))
        assert {link for link in links if not link.startswith(root)} == {"/"}
        assert all(client.get(link).status_code == 200 for link in links)
    assert client.get("/p/slugify/api/runs/nightly").json()["id"] == "nightly"
    assert "no run" in client.get("/p/two words/api/runs/nightly").json()["error"]
    assert "no folder" in client.get("/p/gone/api/runs").json()["error"]
    assert "no folder" in words(client.get("/p/gone/"))

    del paths["gone"]
    paths["slugify"] = talked.path
    assert client.get("/", headers={"If-None-Match": front.headers["etag"]}).status_code == 200
    assert "There is no project gone" in words(client.get("/p/gone/"))
    assert client.get("/p/slugify/api/runs/nightly").status_code == 404
    paths.clear()
    assert "sfg projects add PATH" in words(client.get("/"))


def test_the_guards_are_those_of_one_project(talked):
    client = client_of({"a": talked.path})
    for address in ("/", "/p/a/", "/p/a/api/sessions"):
        assert "default-src 'none'" in client.get(address).headers["content-security-policy"]
        assert client.get(address, headers={"Host": "example.com"}).status_code == 400
        assert client.post(address).status_code == 405
    client = client_of({"a": talked.path}, "a-token-of-16-letters")
    assert client.get("/healthz").json() == {"ok": True}
    for address in ("/", "/p/a/", "/p/a/healthz", "/p/none/"):
        assert client.get(address).status_code == 401
    known = {"Authorization": "Bearer a-token-of-16-letters"}
    assert client.get("/p/a/api/sessions", headers=known).json()["sessions"]
