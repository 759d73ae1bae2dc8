"""`sfg web --export`"""

import pytest

from support.dashboard import links_in
from support.project import chain

pytestmark = pytest.mark.slow


def test_every_link_leads_to_a_file_and_none_is_a_program(project):
    names = ("page.html", "run.php", "../index.html", "A b#?%.md", "a b#?%.md")
    writing = "; ".join(f'echo "<script>" > "$SFG_ARTIFACTS/{name.lstrip("./")}"' for name in names)
    project.run(chain(writing))
    site = project.scratch / "site"
    assert project.sfg("web", "--export", str(site)).stderr == ""
    files = [path for path in site.rglob("[!.]*") if path.is_file()]
    assert {path.suffix for path in files} == {".html", ".css", ".js", ".svg", ".bin"}
    assert len({str(path).lower() for path in files}) == len(files)
    assert len([path for path in files if path.suffix == ".bin"]) == len(names)
    for page in site.rglob("*.html"):
        text = page.read_text()
        assert "Content-Security-Policy" in text
        assert "<script>" not in text
        for link in links_in(text):
            assert (page.parent / link).resolve() in files, (page, link)


def test_it_replaces_only_an_export(project):
    project.run(chain("true"))
    site = project.at(project.scratch / "site")
    site.write({"index.html": "Mine"})
    assert "new or empty" in project.sfg("web", "--export", "../site", code=1).stderr
    (site.path / "index.html").unlink()
    project.sfg("web", "--export", "../site")
    site.write({"CNAME": "runs.example.com"})
    project.git("update-ref", "refs/sfg/runs/r", "HEAD")
    assert "could not be read" in project.sfg("web", "--export", "../site").stderr
    assert not (site.path / "runs/r/stages").exists()
    assert (site.path / "CNAME").exists()
