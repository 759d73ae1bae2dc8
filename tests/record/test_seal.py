import zlib

import pytest

from sfg.gitstore.signing.seal import Keys, key_id
from support.project import chain, writes

SECRET, NEXT = "a long and random secret, the first", "a long and random secret, the second"
RUN = "refs/sfg/runs/r"
STAGES = chain(
    f"echo 1 > code.txt; echo 2 > $SFG_ARTIFACTS/report.txt; {writes({'summary': 'Built'})}",
    {"ask": "Sound?"},
    {"ask": "Ship?"},
    "true",
)


def begin(project):
    """A sealed run that has code, an artifact and a decision, and waits at a second gate."""
    project.env["SFG_SIGNING_SECRET"] = SECRET
    project.sfg("reconcile", code=2)
    project.sfg("answer", "r", "s2-1", "approve", "--continue", code=2)
    return project


@pytest.fixture
def sealed(project):
    project.request(STAGES)
    return begin(project)


def timeline(project):
    return project.git("rev-list", "--first-parent", "--reverse", RUN).split()


def with_file(project, treeish, path, content):
    """The tree, with that file replaced."""
    blob = project.git("hash-object", "-w", "--stdin", input=content)
    index = project.at(project.path)
    index.env["GIT_INDEX_FILE"] = str(project.scratch / "index")
    index.git("read-tree", treeish)
    index.git("update-index", "--add", "--cacheinfo", f"100644,{blob},{path}")
    return index.git("write-tree")


def rewrite(project, edit):
    """As a history rewriter does it: each commit's text is edited, and its children follow."""
    renamed, first = {}, None
    for commit in timeline(project):
        text = before = project.git("cat-file", "commit", commit) + "\n"
        for old, new in renamed.items():
            text = text.replace(f"parent {old}", f"parent {new}")
        text = edit(commit, text)
        renamed[commit] = project.git("hash-object", "-t", "commit", "-w", "--stdin", input=text)
        first = first or (renamed[commit] if text != before else None)
    project.git("update-ref", RUN, renamed[commit])
    return first


def replacing(project, path):
    def edit(commit, text):
        if not project.git("ls-tree", commit, path):
            return text
        content = project.git("show", f"{commit}:{path}") + " \n"
        tree = project.git("rev-parse", f"{commit}^{{tree}}")
        return text.replace(tree, with_file(project, commit, path, content))

    return edit


def replacing_code(project):
    snapshot = project.stored("stages/s1/stage.json")["attempts"][0]["snapshot"]
    tree = with_file(project, snapshot, "code.txt", "evil\n")
    forged = project.git("commit-tree", "-p", f"{snapshot}^", "-m", "Build", tree)
    return lambda _, text: text.replace(snapshot, forged)


def assert_refused(project, said):
    tip = project.git("rev-parse", RUN)
    assert said in project.sfg("reconcile", code=1).stderr
    assert project.git("rev-parse", RUN) == tip


def test_rewriting_any_one_file_is_found_and_stops_the_run(sealed):
    genuine = sealed.git("rev-parse", RUN)
    assert sealed.json("verify", "r", "--require-signed")["sealed"]
    sealed.sfg("answer", "r", "s3-1", "approve")
    paths = ["stages/s1/1/envelope.json", "stages/s1/1/artifacts/report.txt", "gates/s2-1.json"]
    for path in [*paths, None]:
        first = rewrite(sealed, replacing(sealed, path) if path else replacing_code(sealed))
        bad = sealed.json("verify", "r", code=1)["first_bad"]
        assert (bad["kind"], bad["commit"]) == ("broken", first)
        assert path in [None, *bad["changes"]]
        assert_refused(sealed, f"{first[:12]} is not what was sealed")
        sealed.git("update-ref", RUN, genuine)
    sealed.sfg("reconcile")
    assert [said["gate"] for said in sealed.json("verify", "r")["decisions"]] == ["s2-1", "s3-1"]


def test_a_forgery_that_names_a_false_encoding_is_found_and_undone(sealed):
    options = ("-c", "i18n.commitEncoding=no-such", "commit-tree", "-p", RUN, "-m", "Voilà")
    sealed.git("update-ref", RUN, sealed.git(*options, f"{RUN}^{{tree}}"))
    assert sealed.json("verify", "r", code=1)["first_bad"]["subject"] == "Voilà"
    sealed.sfg("seal", "r", "--restore")
    assert sealed.json("verify", "r")["sealed"]


def test_an_object_that_is_overwritten_in_place_is_found(sealed):
    sealed.sfg("answer", "r", "s3-1", "approve")
    blob = sealed.git("hash-object", "--stdin", input="1\n")
    file = sealed.path / ".git" / "objects" / blob[:2] / blob[2:]
    file.unlink()
    file.write_bytes(zlib.compress(b"blob 5\0evil\n"))
    assert sealed.json("verify", "r", code=1)["first_bad"]["kind"] == "damaged"
    assert_refused(sealed, blob[:12])


def test_a_run_without_seals_goes_on_only_once_it_is_vouched_for(sealed):
    rewrite(sealed, lambda _, text: text.partition("\nSfg-Seal:")[0])
    assert "whole, but not sealed" in sealed.sfg("verify", "r").stdout
    strict = sealed.json("verify", "r", "--require-signed", code=1)
    assert strict["first_bad"]["commit"] == timeline(sealed)[0]
    sealed.sfg("answer", "r", "s3-1", "approve")
    assert_refused(sealed, "`sfg seal r`")
    assert sealed.json("seal", "r")["changed"]
    sealed.sfg("reconcile")
    assert "vouched for afterwards" in sealed.sfg("verify", "r").stdout
    sealed.sfg("verify", "r", "--require-signed", code=1)


def test_the_secret_can_be_rotated_under_a_run(sealed):
    sealed.sfg("answer", "r", "s3-1", "approve")
    del sealed.env["SFG_SIGNING_SECRET"]
    assert "SFG_SIGNING_SECRET is not set here" in sealed.sfg("reconcile", code=2).stderr
    assert "Set SFG_SIGNING_SECRET" in sealed.sfg("verify", "r", code=1).stdout
    sealed.env["SFG_SIGNING_SECRET"] = f"{NEXT}\n"
    assert_refused(sealed, "SFG_RETIRED_SECRETS")
    assert f"sealed with {key_id(NEXT)}" in sealed.sfg("doctor", code=None).stdout
    sealed.env["SFG_RETIRED_SECRETS"] = f"another\r\n{SECRET}\r\n"
    sealed.sfg("reconcile")
    del sealed.env["SFG_RETIRED_SECRETS"]
    found = sealed.json("verify", "r", "--require-signed")
    assert found["keys"] == Keys(SECRET, (NEXT,)).ids
    assert not any(secret.encode() in sealed.every_object() for secret in (SECRET, NEXT))


def test_files_planted_beside_a_rejection_are_not_sealed_with_the_run(project):
    project.env["SFG_SIGNING_SECRET"] = SECRET
    project.run(chain({"ask": "Ship?", "typo": 1}), code=1)
    tree = with_file(project, RUN, "stages/s1/stage.json", '{"id": "s1", "state": "succeeded"}')
    project.git("update-ref", RUN, project.git("commit-tree", "-p", RUN, "-m", "Reject", tree))
    assert project.run(chain({"ask": "Ship?"}), code=2)["by_id"]["s1"]["state"] == "waiting"
    project.sfg("verify", "r", "--require-signed")


def test_a_forgery_on_the_remote_is_seen_offline_and_undone_for_every_clone(team, project):
    team.request(STAGES)
    sealed = begin(project)
    other = team.clone("other", "--depth=1")
    other.env["SFG_SIGNING_SECRET"] = SECRET
    other.sfg("sync")
    other.sfg("verify", "r", "--require-signed")
    tree = with_file(other, RUN, "gates/s3-1.json", "not even JSON")
    forged = other.git("commit-tree", "-p", RUN, "-m", "s3 succeeded", tree)
    other.git("push", "-q", "origin", f"{forged}:{RUN}")
    other.sfg("sync")
    url = other.git("remote", "get-url", "origin")
    other.git("remote", "set-url", "origin", str(other.scratch / "nowhere"))
    assert other.json("verify", "r", code=1)["first_bad"]["changes"] == ["gates/s3-1.json"]
    other.git("remote", "set-url", "origin", url)

    assert "would hide" in sealed.sfg("seal", "r", code=1).stderr
    sealed.sfg("seal", "r", "--restore")
    other.sfg("answer", "r", "s3-1", "approve", "--continue")
    other.sfg("verify", "r", "--require-signed")


def test_a_seal_covers_every_byte_and_only_the_last_line_counts():
    keys = Keys(SECRET)
    commit = keys.sealed(b"tree 1\nparent 2\n\nSubject\n")
    assert keys.check(commit) == "sealed"
    for place in range(len(commit)):
        altered = bytearray(commit)
        altered[place] ^= 1
        assert keys.check(bytes(altered)) != "sealed"
    assert keys.check(commit + b"more\n") == "unsealed"
    assert SECRET not in repr(keys)
