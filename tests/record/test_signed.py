"""Decisions, requests and orders, signed with real SSH keys and a real agent."""

import json
import os
import shlex
import subprocess
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from unittest import mock

import pytest
import yaml
from msgspec.structs import replace

from sfg.catalog.catalog import Catalog
from sfg.catalog.errors import SfgError
from sfg.catalog.validation import validate
from sfg.controller.cli import posting, signing
from sfg.controller.operations import inbox
from sfg.controller.operations.commands import command_for
from sfg.gitstore import decisions, queries
from sfg.gitstore.inbox_records import OrderEntry, RequestEntry, Upstream
from sfg.gitstore.repository import Repository
from sfg.gitstore.signing import signatures
from sfg.gitstore.signing.signoffs import signoffs
from sfg.gitstore.store import Store
from sfg.gitstore.trees import WorkingTree
from sfg.gitstore.writer import Writer
from support.project import chain, need, until
from support.tools import Tools

ASK = {"ask": "Ship it?"}


class Office:
    """People with keys. What they type is done in this process, and controllers are real."""

    def __init__(self, project):
        self.project = project
        for name in ("ada", "ada2", "bob", "cy", "eve"):
            self.keygen("-t", "ed25519", "-N", "", "-C", "", "-f", self.key(name))
        project.settings["approvers"] = "signers"
        self.list("ada", "ada2", "bob", "cy")

    def keygen(self, *args):
        subprocess.run(["ssh-keygen", "-q", *args], check=True)

    def key(self, name):
        return self.project.scratch / name

    def public(self, name):
        return self.key(f"{name}.pub").read_text().strip()

    def line(self, name):
        return f"{name.rstrip('2')}@x {self.public(name)}"

    def list(self, *names):
        self.project.write({"signers": "".join(f"{self.line(name)}\n" for name in names)})

    @property
    def store(self):
        return Store(Repository(self.project.path))

    def decision(self, who, gate, answer="approve", run="r", note=None):
        entry, _ = inbox.decision(self.store, run, gate, answer, note, None)
        return self.sign(who, entry) if who else entry

    def sign(self, who, entry):
        return signing.signed(self.store, entry, who and self.key(who))

    def answer(self, *args, **fields):
        posting.post(self.store, self.decision(*args, **fields))

    def slip_in(self, entry, code=()):
        """As one who can write refs would, with none of the verbs' checks."""
        letter = Writer(self.store).letter(entry, "local", "Entry", datetime.now(UTC), code)
        self.project.git("update-ref", letter.ref, letter.new)

    def file(self, entry):
        return decisions.as_file(self.store.layout, entry)[1].encode()

    def detail(self, run="r"):
        return queries.run_detail(self.store, run)

    def gate(self, name, run="r"):
        return next(gate for gate in self.detail(run).gates if gate.id == name)

    def signoffs(self, run="r"):
        found = signoffs(self.store, self.store.load(run))
        return [(s.by, s.answer, s.proof, s.problem) for s in found]


@pytest.fixture
def office(project):
    need("ssh-keygen")
    with mock.patch.dict(os.environ, project.env, clear=True):
        yield Office(project)


@pytest.fixture
def agent(project, office):
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder, "agent")
        with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL) as held:
            until(socket.exists)
            project.env["SSH_AUTH_SOCK"] = os.environ["SSH_AUTH_SOCK"] = str(socket)
            yield lambda name: subprocess.run(["ssh-add", "-q", office.key(name)], check=True)
            held.terminate()


def refused(code):
    return pytest.raises(SfgError, match=rf"\({code}\)")


def test_each_unfit_decision_has_its_own_reason_and_a_good_one_outlives_a_squash(office, project):
    build = f'echo {office.line("eve")} >> signers; echo $SFG_ATTEMPT | tee n "$SFG_ARTIFACTS/n"'
    project.write({"runs/twin.run.yaml": {"pipeline": "p"}})
    project.request(chain(build, ASK))
    project.sfg("reconcile", code=2)
    older = office.decision("ada", "s2-1")
    project.sfg("retry", "r", "s1", "--continue", code=2)
    office.keygen("-t", "ecdsa", "-N", "", "-f", office.key("stranger"))
    good = office.decision("ada", "s2-2", note="Très bien:\n  «ship»")
    here = {"run": "r", "gate": "s2-2", "subject": good.subject}
    cases = {
        "unsigned": office.decision(None, "s2-2"),
        "unknown_key": office.decision("stranger", "s2-2"),
        "other_run": replace(office.decision("ada", "s2-1", run="twin"), **here),
        "other_code": replace(older, **here),
        "unmerged_key": office.decision("eve", "s2-2"),
        "removed_key": office.decision("cy", "s2-2"),
        "altered": replace(good, answer="reject"),
        "bad_signature": replace(
            good, answer="reject", signature=good.signature.replace("approve", "reject")
        ),
    }
    assert "artifacts s1/2: " in good.signature
    office.list("ada", "bob")
    project.commit({f"runs/{code}.decision.yaml": office.file(e) for code, e in cases.items()})
    for entry in cases.values():
        office.slip_in(entry)
    project.sfg("reconcile", code=2)
    notices = project.status()["notices"]
    assert office.gate("s2-2").state == "open"
    for code in cases:
        by_letter, by_file = (text for text in notices if f"({code})" in text)
        assert by_letter.startswith("An answer from Test User")
        assert by_file.startswith(f"runs/{code}.decision.yaml does not count")

    project.git("switch", "-qc", "approve")
    project.sfg("answer", "r", "s2-2", "yes", "-m", good.note, "--write", "--key", "../ada")
    project.commit()
    file = project.path / "runs/r-s2-2-ada-x.decision.yaml"
    fields = yaml.safe_load(file.read_text()) | {"answer": "approve", "subject": good.subject[:9]}
    file.write_bytes(yaml.safe_dump(fields, default_style='"', line_break="\r\n").encode())
    project.commit()
    project.git("switch", "-q", "main")
    project.git("merge", "--squash", "approve")
    project.git("commit", "-qm", "Squashed", "--author", "Someone Else <else@example.com>")
    project.sfg("reconcile", code=2)
    gate = project.gates()["s2-2"]
    assert (gate["decided_by"], gate["verified"], gate["route"]) == ("ada@x", True, "file")
    assert office.detail().state == "succeeded"

    office.list("bob")
    project.commit()
    for options in ((), ("--depth=1",)):
        office.project = project.clone(*options, state=True, name=f"clone{len(options)}")
        assert office.signoffs() == [("ada@x", "approve", "signature", None)]


def test_a_rewritten_record_no_longer_holds(office, project):
    project.run(chain('echo 1 > "$SFG_ARTIFACTS/n"', ASK), code=2)
    forged = office.decision("eve", "s2-1").signature
    project.sfg("answer", "r", "s2-1", "approve", "--continue", "--key", "../ada")
    store, gate = office.store, project.stored("gates/s2-1.json")
    tip, by = store.tip("r"), gate["decided"]

    def problem(files):
        tree = store.objects.write_tree({k: json.dumps(v).encode() for k, v in files.items()}, tip)
        commit = store.objects.write_commit(tree, [tip], "Rewrite", datetime.now(UTC))
        return signoffs(store, store.load("r", commit))[0].problem

    own_list = by["proof"] | {"signature": forged, "signers": f"ada@x {office.public('eve')}\n"}
    for code, change in {
        "altered": {"answer": {"choice": "reject"}},
        "other_code": {"subject": project.git("rev-parse", "HEAD")[::-1]},
        "bad_signature": {"decided": by | {"author": "bob@x"}},
        "unsigned": {"decided": by | {"proof": None}},
        "unknown_key": {"decided": by | {"proof": own_list}},
        "too_few": {"quorum": {"count": 2}},
    }.items():
        assert f"({code})" in problem({"gates/s2-1.json": gate | change})
    assert "(other_artifacts)" in problem({"stages/s1/1/artifacts/n": 2})
    assert problem({}) is None


def test_a_broken_list_lets_nothing_count_and_loses_nothing(office, project):
    project.run(chain(ASK), code=2)
    unsigned = office.decision(None, "s1-1")
    office.answer("ada", "s1-1")
    project.settings.clear()
    for manifest in ("approvers: [", "aprovers: signers", "approvers: gone", "approvers: {}"):
        project.commit({"sfg.yaml": manifest})
        with refused("approvers_unreadable"):
            inbox.post(office.store, unsigned, print)
    assert "stays in the inbox" in project.sfg("reconcile", code=2).stderr
    project.commit({"sfg.yaml": "approvers: signers"})
    project.sfg("reconcile")


def test_the_key_is_gits_or_the_agents_or_one_in_the_home_folder(office, project, agent):
    project.run(chain('test -z "$SSH_AUTH_SOCK"', ASK), code=2)
    entry = office.decision(None, "s2-1")

    def signer():
        return inbox.sender(office.store, office.sign(None, entry), "local").author

    agent("eve")
    with pytest.raises(SfgError, match="lists no key") as caught:
        signer()
    assert f"user@example.com {office.public('eve')}" in str(caught.value)
    (ssh := project.scratch / "home" / ".ssh").mkdir()
    for name in ("cy", "cy.pub"):
        office.key(name).rename(ssh / name)
    assert signer() == "cy@x"
    agent("bob")
    office.key("bob").unlink()
    assert signer() == "bob@x"
    project.git("config", "user.signingKey", "~/../ada.pub")
    assert signer() == "bob@x"
    project.git("config", "gpg.format", "ssh")
    assert signer() == "ada@x"
    project.git("config", "user.signingKey", f"key::{office.public('bob')}")
    assert signer() == "bob@x"

    for tools in (Tools(project), Tools(project, "desk-a1")):
        said = tools.refusal("start_run", pipeline="p", id="n", allow_stages=["s1"])
        assert "person" in said
    said = Tools(project).refusal("answer_gate", runId="r", answer="approve", note="It's fine")
    assert f"sfg answer r s2-1 approve --subject {entry.subject[:12]} --note " in said
    with mock.patch.dict(os.environ, SFG_PROCESS_TAG="x"), pytest.raises(SfgError, match="stage"):
        signer()
    project.on_a_terminal("run", "p", "--id", "typed", typed=["approve Fine"])
    assert office.signoffs("typed") == [("bob@x", "approve", "signature", None)]


def test_the_command_that_a_tool_leaves_to_a_person_sends_the_same(office, project):
    def typed(tool, **arguments):
        said = Tools(project).refusal(tool, **arguments)
        _, verb, *words = shlex.split(said.splitlines()[1])
        project.sfg(verb, "--key", office.key("bob"), *words)
        project.sfg("reconcile", code=2)

    project.run(chain("true", {"run": "true", "consequential": True}, ASK), code=2)
    terms = {"allow_stages": ["s2"], "budget_usd": 3}
    typed("start_run", pipeline="p", id="first", task={"goal": "Ship"}, **terms)
    assert (terms | {"task": {"goal": "Ship"}}).items() <= _request(project, "first").items()
    dashed = replace(office.decision(None, "s3-1", run="first"), answer="--force")
    said = project.sfg(*shlex.split(command_for(dashed))[1:], code=1).stderr
    assert ("approve or reject" in said, "No such option" in said) == (True, False)

    task = {"goal": "Again", "input": {"sizes": [1, 2], "name": "x y"}}
    terms |= {"until": "s2"}
    typed("fork_run", runId="first", stageId="s2", id="second", task=task, **terms)
    assert terms.items() <= _request(project, "second").items()
    assert task.items() <= project.stored("pipeline.json", "second")["task"].items()


def _request(project, run):
    request = project.stored("run.json", run)["request"]
    return request | {"task": {"goal": request["task"]["goal"]}}


def test_options_and_certificates_in_the_list_apply(office, project):
    office.keygen("-s", office.key("cy"), "-I", "id", "-n", "eve@x", office.key("eve.pub"))
    ada, now = office.public("ada"), datetime.now(UTC)
    signed = signatures.sign("a: b\n", office.key("ada"))
    for options, name in {
        'namespaces="git,sfg"': "ada@x",
        'namespaces="git"': None,
        'valid-before="20200101"': None,
    }.items():
        assert signatures.signed_by(signed, f"ada@x {options} {ada}\n", now) == name
    saved = f"\ufeff*@x cert-authority {office.public('cy')}\r\n\r\n# Ada\r\nAda@X\t{ada} laptop"
    project.run(chain(ASK | {"approval": {"count": 2}}), {"signers": saved.encode()}, code=2)
    office.answer("eve-cert.pub", "s1-1")
    office.answer("ada", "s1-1")
    project.sfg("reconcile")
    assert office.signoffs() == [(by, "approve", "signature", None) for by in ("eve@x", "Ada@X")]


def test_a_gate_counts_named_people_once_each_and_never_the_requester(office, project):
    two = {"count": 2, "not_requester": True}
    deploy = {"run": "true", "consequential": True, "approval": {"by": ["ada@x", "Bob@x"]}}
    project.commit(
        {"p.pipeline.yaml": {"id": "p", "stages": chain(ASK | {"approval": two}, deploy)}}
    )
    assert "lists no key" in project.sfg("run", "p", "--allow-stage", "s2", code=1).stderr
    project.sfg("run", "p", "--id", "r", "--allow-stage", "s2", "--key", "../bob", code=2)
    with refused("requester"):
        office.answer("bob", "s1-1")
    office.answer("ada", "s1-1")
    office.answer("ada2", "s1-1")
    project.sfg("reconcile", code=2)
    needs = "Agreed: ada@x. Needs 1 more of the approvers. Not bob@x, who asked for the run."
    assert needs in project.sfg("status", "r").stdout
    assert "(counted_already)" in office.detail().notices[0]
    assert (office.gate("s1-1").decided_by, office.gate("s1-1").verified) == (None, False)
    project.sfg("answer", "r", "s1-1", "approve", "--key", "../cy", "--continue", code=2)
    assert (office.gate("s1-1").decided_by, office.gate("s1-1").verified) == ("ada@x, cy@x", True)
    assert office.gate("s2-1").needs == "Needs 1 of ada@x, bob@x."
    with refused("not_named"):
        office.answer("cy", "s2-1", "reject")
    office.answer("bob", "s2-1")

    # Nobody has signed these requests, so each takes a third person.
    project.commit({f"runs/{name}.run.yaml": {"pipeline": "p"} for name in ("yes", "no")})
    project.sfg("reconcile", code=2)
    assert office.signoffs() == [
        (f"{n}@x", "approve", "signature", None) for n in ("ada", "cy", "bob")
    ]

    def commit(run, **answers):
        for who, answer in answers.items():
            entry = office.decision(None, "s1-1", answer, run)
            posting.write_file(office.store, entry, office.key(who), as_json=False)
        project.commit()

    commit("yes", ada="approve", bob="approve")
    commit("no", ada="approve", bob="approve", cy="reject")
    project.sfg("reconcile", code=1)
    assert office.detail("no").message == "s1: Rejected by cy@x."
    assert "Needs 1 more of the approvers. That is one extra" in office.gate("s1-1", "yes").needs
    file = project.path / "runs/yes-s1-1-ada-x.decision.yaml"
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    commit("yes", cy="approve")
    project.sfg("reconcile", code=2)
    assert office.gate("s1-1", "yes").decided_by == "ada@x, bob@x, cy@x"
    assert office.detail("yes").notices == []


def test_a_spent_loop_is_no_way_round_the_count(office, project):
    loop = {"to": "s1", "type": "loop", "max_replays": 1, "on_max_replays": "wait_for_human"}
    loop["replay_session"] = "new_session"
    project.run(chain("true", ASK | {"approval": {"count": 2}, "route": [loop]}), code=2)
    assert "succeeded" in project.sfg("plan", "p", "--simulate").stdout
    for gate, answer in (("s2-1", "reject"), ("s2-2", "reject"), ("s2-3", "continue")):
        office.answer("ada", gate, answer)
        project.sfg("reconcile", code=2)
    assert (office.gate("s2-3").kind, office.gate("s2-3").approved_by) == ("loop", ("ada@x",))


def test_a_signed_inbox_takes_each_request_and_order_once_as_it_was_signed(office, project):
    project.settings["inbox"] = "signed"
    stages = chain({"run": "true", "consequential": True}, {"run": "true"})
    head = project.commit({"p.pipeline.yaml": {"id": "p", "stages": stages}})
    asked = RequestEntry(run="r", request={"pipeline": "p"}, catalog_commit=head)
    signed = office.sign("ada", asked)
    elsewhere = project.git("commit-tree", "-m", "Another project", "HEAD^{tree}")
    project.sfg("run", "p", "--id", "r", "--detach", "--allow-stage", "s1", "--key", "../ada")
    project.sfg("run", "p", "--id", "undone", "--detach", "--key", "../ada")
    posting.post(office.store, OrderEntry(run="undone", verb="cancel"), key=office.key("bob"))
    requests = {
        "unsigned": replace(asked, run="a"),
        "unknown_key": office.sign("eve", replace(asked, run="b")),
        "other_run": replace(signed, run="c"),
        "altered": replace(signed, request={"pipeline": "p", "base": elsewhere}),
        "other_project": office.sign("ada", replace(asked, run="d", catalog_commit=elsewhere)),
    }
    for entry in requests.values():
        office.slip_in(entry)
    said = project.sfg("reconcile").stderr
    assert [code for code in requests if f"was dropped. ({code})" not in said] == []
    assert project.states() == {"r": "succeeded", "undone": "cancelled"}
    assert office.signoffs() == [("ada@x", "approve", "signature", None)]

    retry = office.sign("bob", OrderEntry(run="r", verb="retry", stage="s2"))
    update = office.sign("bob", OrderEntry(run="r", verb="update", upstream=Upstream(base=head)))
    for code, entry in {
        "unsigned": replace(retry, signature=None),
        "other_run": replace(retry, run="undone"),
        "altered": replace(update, upstream=Upstream(base=elsewhere)),
    }.items():
        with refused(code):
            inbox.post(office.store, entry, print)
    with refused("altered"):
        inbox.post(office.store, replace(retry, nonce="fresh"), print)
    office.slip_in(retry)
    project.sfg("reconcile")
    office.slip_in(replace(retry, signature=retry.signature + "\n"))
    assert "(replayed)" in project.sfg("reconcile").stdout
    assert office.detail().stages[1].attempts == 2
    tools = Tools(project, "desk-a1")
    assert "sfg retry r s2" in tools.refusal("retry_stage", runId="r", stageId="s2")
    said = tools.refusal("start_run", pipeline="p", id="n", task={"goal": "Do it"})
    assert "sfg run p --detach --id n --goal 'Do it'" in said


def test_work_that_is_handed_in_is_signed(office, project):
    project.run(chain({"system_prompt": "Do it.", "agent": "manual"}), code=2)
    project.sfg("stage", "open", "r", "s1")
    submit = ("stage", "submit", "r", "s1", "-m", "Done", "--continue")
    assert "lists no key" in project.sfg(*submit, code=1).stderr
    project.sfg(*submit, "--key", "../ada")
    assert office.signoffs() == [("ada@x", "approve", "signature", None)]


def test_a_team_signs_its_runs_and_only_listed_logins_comment(github, team, office, project):
    project.env["SFG_SIGNING_SECRET"] = "a-secret-that-is-long-enough-for-a-seal"
    project.settings |= {"inbox": "signed"}
    project.settings["approvers"] = {"signers": "signers", "logins": ["@Stranger", "ada"]}
    project.write({"signers": f"ada@x,ada {office.public('ada')}\n{office.line('bob')}\n"})
    team.request(chain(ASK | {"approval": {"count": 3}}), issue=1)
    assert "lists no key" in project.sfg("run", "p", code=1).stderr
    assert "(unknown_key)" in project.sfg("run", "p", "--key", "../eve", code=1).stderr
    direct = project.json("run", "p", "--id", "direct", "--key", "../bob", code=2)
    assert (direct["home"], direct["origin"]["author"]) == ("remote", "bob@x")
    project.sfg("reconcile", code=2)
    shown = project.on_a_terminal("answer", "r", "s1-1", "approve", "--key", "../ada", "--continue")
    assert ("Signed as ada@x." in shown, "Answer here" in shown) == (True, False)
    for login in ("maintainer", "ada", "stranger"):
        github.comment(login, "/sfg approve")
    assert "(unlisted_login) maintainer" in project.sfg("reconcile", code=2).stderr
    assert "(counted_already)" in github.said()[-1]
    team.clone("bobs").sfg("answer", "r", "s1-1", "approve", "--key", "../bob")
    project.sfg("reconcile", code=2)
    proofs = [(by, proof) for by, _, proof, problem in office.signoffs() if problem is None]
    assert proofs == [("ada@x", "signature"), ("stranger", "forge"), ("bob@x", "signature")]


@pytest.mark.parametrize(
    ("files", "stage", "words"),
    [
        ({"sfg.yaml": {"approvers": "signers", "remote": "origin"}}, {}, "Add `inbox: signed`"),
        ({"sfg.yaml": {"inbox": "signed"}}, {}, "name a signers file"),
        ({"sfg.yaml": {"approvers": ["ada"]}}, {}, "logins: [ada]"),
        ({"sfg.yaml": {"approvers": "signers", "github": {"approvers": "a"}}}, {}, ".logins`"),
        ({"sfg.yaml": {"approvers": "gone"}}, {}, "gone:1:1: "),
        ({"signers": "# Ada\nssh-ed25519 AAAAC3 ada@laptop\n"}, {}, "signers:2:1: "),
        ({"sfg.yaml": {}}, {"approval": {"count": 2}}, "needs `approvers`"),
        ({}, {"approval": {"count": 2, "by": ["a", "A"]}}, "`by` names 1"),
        ({}, {"approval": {"by": "adda@x"}}, "Did you mean `ada@x`?"),
        ({}, {"approval": {"count": 2}, "ask": None, "run": "true"}, "is for a stage with"),
    ],
)
def test_validate_gives_the_fix(project, files, stage, words):
    usual = {"sfg.yaml": {"approvers": "signers"}, "signers": "ada@x ssh-ed25519 AAAAC3\n"}
    project.write(usual | files | {"p.pipeline.yaml": {"id": "p", "stages": chain(ASK | stage)}})
    [finding] = validate(Catalog(WorkingTree(Repository(project.path)))).findings
    assert words in str(finding)
