"""`sfg web` as a process, and a real browser to point at it."""

import contextlib
import html
import re
import shutil
import subprocess

import httpx2
from playwright.sync_api import sync_playwright

from support.project import PATH, need

_QUIET = ("background-networking", "component-update", "sync", "quic")


@contextlib.contextmanager
def dashboard(project, *options):
    """A client of the project's dashboard."""
    web = project.start("web", "--port", "0", *options, stdout=subprocess.PIPE, text=True)
    log = project.scratch / f"sfg-{len(project.started) - 1}.out"
    try:
        found = re.search(r"http://\S+", web.stdout.readline())
        assert found, log.read_text()
        with httpx2.Client(base_url=found[0], trust_env=False, timeout=60) as client:
            client.process = web
            yield client
    finally:
        web.terminate()
        web.wait(30)
        web.stdout.close()
    assert "Traceback" not in log.read_text(), log.read_text()


def links_in(page):
    return [html.unescape(link) for link in re.findall(r'(?:href|src)="([^"#]+)', page)]


def crawl(client):
    """The response of every address that the dashboard's links lead to."""
    responses, unvisited = {}, ["/"]
    while unvisited:
        if (address := unvisited.pop()) not in responses:
            response = responses[address] = client.get(address)
            if response.headers["content-type"].startswith("text/html"):
                unvisited += [link for link in links_in(response.text) if link.startswith("/")]
    return responses


def words(response):
    """What a page says, without its markup."""
    main = response.text.partition("<main")[2].partition(">")[2]
    spaced = re.sub(r"</?(?:span|code|b|a)\b[^>]*>", "", main)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", spaced)).split())


@contextlib.contextmanager
def chromium():
    need("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium", path=PATH),
            args=[f"--disable-{feature}" for feature in _QUIET],
        )
        with contextlib.closing(browser):
            yield browser
