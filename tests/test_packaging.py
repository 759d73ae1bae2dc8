"""The project as a newcomer gets it."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from sfg.catalog.pack import built_in
from support.model import KEY, call, emit
from support.project import ROOT, Project, chain

pytestmark = pytest.mark.slow


def succeed(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def as_wheel(source):
    """Built from the sdist, so that a file missing from either shows."""
    succeed(sys.executable, "-m", "hatchling", "build", "-t", "sdist", cwd=source.path)
    shutil.unpack_archive(
        next(source.path.glob("dist/*.tar.gz")), source.scratch / "sdist", filter="data"
    )
    [unpacked] = (source.scratch / "sdist").iterdir()
    succeed(sys.executable, "-m", "hatchling", "build", "-t", "wheel", cwd=unpacked)
    return next(unpacked.glob("dist/*.whl"))


def as_git_url(source):
    return f"git+file://{source.path}"


@pytest.mark.parametrize("form", [as_wheel, as_git_url])
def test_installed_outside_the_checkout_it_runs_a_committed_request(project, model, form):
    source = Project.create(project.scratch, "source")
    for path in succeed("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        (source.path / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(ROOT / path, source.path / path, follow_symlinks=False)
    source.commit()

    # The dependencies are borrowed from this environment, so that the test needs no network.
    venv = project.scratch / "venv"
    succeed(sys.executable, "-m", "venv", "--without-pip", venv)
    [site] = venv.glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    python = venv / "bin" / "python"
    options = ("--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed")
    succeed(python, "-m", "pip", "install", *options, form(source))
    shutil.rmtree(source.path)
    where = succeed(python, "-c", "import sfg.catalog; print(sfg.catalog.__file__)", cwd=venv)
    assert Path(where.strip()).is_relative_to(site)

    project.env["PATH"] = f"{venv / 'bin'}:{project.env['PATH']}"
    model.script("s2", emit())
    project.sfg("init")
    project.run(
        chain("touch made", {"system_prompt": "Look."}), {"runs/h.run.yaml": "pipeline: hello"}
    )
    assert project.states() == {"r": "succeeded", "h": "succeeded"}
    assert project.changes() == ["A made"]
    assert project.sfg("web", "--export", "../site").stderr == ""
    assert "succeeded" in (project.scratch / "site/runs/r/index.html").read_text()
    assert "switchTheme" in (project.scratch / "site/static/page.js").read_text()

    assert sorted(project.json("eject")["written"]) == sorted(built_in())
    refused = project.json("run", "dev-team/quick", "--goal", "Retry payments", code=1)
    assert refused["reason"] == "stoplist"


def test_the_demo_runs_with_no_key(project):
    shown = succeed(sys.executable, ROOT / "scripts/demo.py", env=project.env)
    assert "sign-off-1 answered by sfg demo" in shown
    assert "run succeeded, result on sfg/first" in shown
    assert "+1.1.0" in shown


def test_the_demo_takes_a_model(project, server):
    server.script("review", call("read", path="slugify.py"), emit(summary="Try an empty title"))
    env = project.env | {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": KEY}
    shown = succeed(sys.executable, ROOT / "scripts/demo.py", "--model", "openai/gpt-4o", env=env)
    assert "Try an empty title" in shown
