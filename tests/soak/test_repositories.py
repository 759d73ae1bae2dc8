"""Repositories as people have them: a run with a gate to its result, then every later verb."""

import pytest

from support.project import Project, chain, need
from support.scale import FULL

STAGES = chain(
    "cat src/text.txt > 'src/mäde it.txt'; echo more >> src/text.txt; echo made > new.bin",
    {"ask": "Ship it?"},
    "grep made new.bin; cat data.bin lib/code 2>/dev/null > seen.txt || true",
)
HOOKS = (
    *("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit", "post-checkout"),
    *("pre-merge-commit", "post-merge", "pre-push", "reference-transaction", "pre-auto-gc"),
    *("post-index-change", "post-rewrite"),
)
SETTINGS = {
    "lfs": {"filter.lfs.process": "git-lfs filter-process", "lfs.repositoryformatversion": "0"},
    "autocrlf": {"core.autocrlf": "true"},
    "safecrlf": {"core.autocrlf": "input", "core.safecrlf": "true"},
    "gpgsign": {"commit.gpgsign": "true", "gpg.program": "false", "log.showSignature": "true"},
    "looks": {
        "color.ui": "always",
        "diff.noprefix": "true",
        "diff.external": "false",
        "diff.renames": "copies",
        "status.showUntrackedFiles": "no",
        "core.abbrev": "20",
        "blame.showEmail": "true",
        "blame.ignoreRevsFile": ".git-blame-ignore-revs",
        "format.pretty": "oneline",
        "log.decorate": "full",
        "diff.submodule": "log",
        "merge.conflictStyle": "diff3",
        "submodule.recurse": "true",
        "fetch.prune": "true",
    },
}
TRAITS = ("submodules", "sparse", "partial", "hooks", "trunk", "spaces", *SETTINGS)
TOGETHER = "+".join(trait for trait in TRAITS if trait != "safecrlf")


def repository(scratch, traits):
    """A clone. Its user's own commits get past its hooks and its signing, and sfg's must too."""
    origin = Project.create(scratch, "origin")
    files = {"src/text.txt": "one\ntwo\n", "far/away.txt": "away\n", ".git-blame-ignore-revs": ""}
    if "trunk" in traits:
        origin.git("symbolic-ref", "HEAD", "refs/heads/trunk")
    if "lfs" in traits:
        need("git-lfs")
        origin.git("lfs", "install", "--local", "--skip-repo")
        files |= {".gitattributes": "*.bin filter=lfs -text\n", "data.bin": "real\n"}
    if "submodules" in traits:
        (library := Project.create(scratch, "library")).commit({"code": "library\n"})
        origin.git("submodule", "add", "-q", str(library.path), "lib")
    origin.commit({**files, "src/text.txt": "zero\n"})
    origin.commit({**files, "p.pipeline.yaml": {"id": "p", "stages": STAGES}})
    origin.git("config", "uploadpack.allowFilter", "true")
    settings = {key: value for t in traits for key, value in SETTINGS.get(t, {}).items()}
    clone = origin.clone(
        "--recurse-submodules",
        *(f"--config={key}={value}" for key, value in settings.items()),
        *["--sparse"] * ("sparse" in traits),
        *["--filter=blob:none"] * ("partial" in traits),
        name="my prøject (copy)" if "spaces" in traits else "clone",
    )
    if "sparse" in traits:
        clone.git("sparse-checkout", "set", "src")
    for name in HOOKS if "hooks" in traits else ():
        (hook := clone.path / ".git/hooks" / name).write_text("#!/bin/sh\nexit 1\n")
        hook.chmod(0o755)
    return clone


@pytest.mark.slow
@pytest.mark.parametrize("traits", [TOGETHER, *TRAITS * FULL])
def test_every_verb_works(tmp_path, traits):
    traits = traits.split("+")
    project = repository(tmp_path.resolve(), traits)
    project.env["SFG_SIGNING_SECRET"] = "a secret for these tests, and long enough"
    config = (project.path / ".git/config").read_text()

    project.sfg("run", "p", "--id", "a", code=2)
    assert "+more" in project.sfg("diff", "a", "s2-1").stdout
    project.sfg("answer", "a", "s2-1", "approve", "--continue")
    assert project.git("show", "sfg/a:src/text.txt") == "one\ntwo\nmore"
    assert project.git("cat-file", "-s", "sfg/a:src/text.txt") == "13"  # With no CR.
    seen = ["real"] * ("lfs" in traits) + ["library"] * ("submodules" in traits)
    assert project.git("show", "sfg/a:seen.txt").split() == seen
    assert ("git-lfs" in project.git("show", "sfg/a:new.bin")) == ("lfs" in traits)
    assert project.json("verify", "a")["sealed"]

    project.sfg("fork", "a", "--from", "s3", "--id", "b", "--dirty", "--goal", "Again")
    assert project.git("rev-parse", "sfg/b^{tree}") == project.git("rev-parse", "sfg/a^{tree}")
    compared = project.sfg("diff", "a", "b").stdout
    assert "Again" in compared
    assert "\x1b" not in compared

    own = ("-c", "core.hooksPath=/dev/null", "-c", "commit.gpgsign=false")
    project.git(*own, "merge", "-q", "--squash", "sfg/a")
    project.git(*own, "commit", "-qm", "Take the result")
    project.sfg("verify", "--commit", "HEAD")
    assert "s1" in project.sfg("blame", "src/text.txt:3").stdout
    assert "s1" in project.sfg("blame", "mäde it.txt", cwd=project.path / "src").stdout
    assert "s1" not in project.sfg("blame", "src/text.txt:1").stdout

    assert "Purged b" in project.sfg("purge", "b", "--yes").stdout
    assert "1 run: a" in project.sfg("gc", "--runs-days", "0").stdout
    assert project.git("for-each-ref", "refs/sfg/runs", "refs/sfg/logs") == ""
    assert (project.path / ".git/config").read_text() == config
    assert project.git(*own, "status", "--porcelain", "-uall") == ""
    project.assert_tidy()
