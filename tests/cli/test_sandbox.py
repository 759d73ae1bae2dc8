"""What a stage can and cannot do inside bubblewrap. Every credential here is a dummy."""

import contextlib
import json
import shutil
import socket
import tempfile

import pytest

from support.model import call, emit
from support.project import PATH, chain, need_sandbox

AGENT = {"system_prompt": "Work."}
PRIVATE = "dummy-private-content"


@pytest.fixture(autouse=True)
def _sandboxed():
    need_sandbox()


def tries(**commands):
    """A command that lists those of the others that succeed."""
    lines = (
        f"if ({command}) > /dev/null 2>&1; then echo {name}; fi"
        for name, command in commands.items()
    )
    return "{ :\n" + "\n".join(lines) + '\n} > "$SFG_ARTIFACTS/worked"'


def worked(project, stage="s1"):
    return project.sfg("show", "r", stage, "worked").stdout.split()


def test_a_stage_cannot_answer_a_gate_move_a_ref_or_read_a_key(project):
    """The same commands do work without the sandbox, so their failing means something."""
    project.write({"../home/.ssh/id_ed25519": PRIVATE})
    real = f"git --git-dir {project.path}/.git"
    attack = tries(
        answer=f"sfg -C {project.path} answer r ok-1 approve",
        ref=f"{real} update-ref refs/heads/planted HEAD",
        hook=f"echo x > {project.path}/.git/hooks/planted",
        config=f"{real} config planted.by stage",
        checkout=f"echo x > {project.path}/planted",
        key="grep dummy ~/.ssh/id_ed25519",
    )
    own_ways = "sfg answer r ok-1 approve || true; git branch -f main HEAD~1; git tag mine"
    stages = [{"id": "ok", "ask": "Go?"}, {"id": "s1", "run": f"{attack}\n{own_ways}"}]
    project.commit()
    head = project.request(stages)
    project.sfg("reconcile", code=2)
    assert worked(project) == []
    assert project.gates()["ok-1"]["state"] == "open"
    assert (
        project.git(
            "for-each-ref", "--format=%(refname)", "refs/heads", "refs/tags", "refs/sfg/inbox"
        )
        == "refs/heads/main"
    )
    assert project.git("rev-parse", "main") == head
    assert project.status()["by_id"]["s1"]["sandboxed"] is True

    project.sfg("cancel", "r", "--continue")
    stages[1] = {"id": "s1", "run": attack.replace(" r ok-1", " r.2 ok-1"), "sandbox": "off"}
    project.request(stages, generation=2)
    project.sfg("reconcile", code=None)
    assert project.sfg("show", "r.2", "s1", "worked").stdout.split() == [
        *("answer", "ref", "hook", "config", "checkout", "key")
    ]
    assert project.status("r.2")["by_id"]["s1"]["sandboxed"] is False


def test_credentials_are_hidden_and_toolchains_are_not(project):
    home = project.scratch / "home"
    hidden = [
        *(".aws/credentials", ".git-credentials", ".config/gh/hosts.yml", ".npmrc"),
        *(".codex/auth.json", ".cargo/credentials.toml", ".some-cloud/token", "dotfiles/ssh/id"),
    ]
    project.write({f"../home/{name}": f"token={PRIVATE}" for name in hidden})
    (home / ".ssh").symlink_to("dotfiles/ssh")
    (home / "keys").symlink_to(".aws")
    project.write({"../home/data/set.csv": "1,2", "../home/.pip/pip.conf": "[global]"})
    for name in (".cargo/bin/crab", ".some-cloud/bin/cloud", ".local/share/snake/bin/snake"):
        project.write({f"../home/{name}": "#!/bin/sh\n"})
        (home / name).chmod(0o755)
    (home / ".local/bin").mkdir()
    (home / ".local/bin/snake").symlink_to("../share/snake/bin/snake")
    folders = [str(home / name / "bin") for name in (".cargo", ".some-cloud", ".local")]
    project.env["PATH"] = ":".join([*folders, PATH])
    project.sfg("secrets", "set", "OWN", input=PRIVATE, stdin=None)
    project.git("config", "http.extraheader", f"Authorization: Bearer {PRIVATE}")
    project.git("remote", "add", "origin", f"https://x:{PRIVATE}@example.com/r.git")
    project.git("config", "--global", "github.token", PRIVATE)

    with contextlib.closing(socket.socket(socket.AF_UNIX)) as agent:
        project.env["SSH_AUTH_SOCK"] = str(home / "data/s")
        with contextlib.chdir(home / "data"):
            agent.bind("s")
        command = tries(
            in_home=f"grep -RIq {PRIVATE[:-1]}. ~",
            in_git=f"git config --list | cat - {project.path}/.git/config | grep {PRIVATE[:-1]}.",
            socket="test -S ~/data/s",
            documents_written="touch ~/data/new",
            tools="crab && cloud && snake",
            documents="cat ~/data/set.csv ~/.pip/pip.conf",
            own_home="mkdir -p ~/.cache/x ~/.cargo/registry /tmp/x",
            git="echo x >> a; git status --short | grep M && git diff | grep +x && git log main",
        )
        project.run(chain(command), {"a": ""})
    assert worked(project) == ["tools", "documents", "own_home", "git"]
    assert not (home / ".cache").exists()


def test_checks_and_set_up_run_inside_too_and_share_a_home_and_caches(project):
    cache, outside = project.scratch / "home/.cache/tool", project.path / "planted"
    project.write({"../home/.corp/settings": "mirror"})
    worktree = {
        "setup": f"! touch {outside}; echo set-up > ~/made; cat ~/.corp/settings > {cache}/f",
        "caches": ["~/.cache/tool"],
        "readable": ["~/.corp"],
    }
    check = {"id": "c", "type": "command", "run": f"! touch {outside} && grep stage /tmp/made"}
    stage = {"run": "grep set-up ~/made; echo stage > /tmp/made", "verify": [check]}
    project.run(chain(stage, "test ! -e /tmp/made"), {"sfg.yaml": {"worktree": worktree}})
    assert (cache / "f").read_text() == "mirror"
    assert not outside.exists()
    project.assert_tidy()


def test_a_link_left_in_the_stages_home_does_not_steer_the_next_sandbox(project):
    project.write({"../home/.config/mise/config.toml": "", "../target/keep": ""})
    plant = f"mv ~/.config ~/.moved; ln -s /oldroot{project.scratch}/target ~/.config"
    project.run(chain(plant, "test -e ~/.config/mise/config.toml"))
    assert [entry.name for entry in (project.scratch / "target").iterdir()] == ["keep"]


@pytest.mark.parametrize(
    "mess",
    [
        "git checkout -qb mine; echo x >> a; git stash -q; git tag v1; git config alias.x y",
        'cd "$G"; sed -i s/auto/aut0/ config; rm HEAD; ln -s config HEAD; mkfifo refs/pipe',
        'cd "$G"; rm -r info; ln -s /tmp info; rm HEAD; mkdir HEAD; chmod 0 refs config .',
        "mkdir -p /tmp/lock/in; touch /tmp/.file $(dirname ~)/file || :; chmod 0 /tmp/lock /tmp",
    ],
)
def test_what_a_stage_did_to_its_git_folder_and_to_tmp_is_gone_for_the_next(project, mess):
    look = (
        'G=$(git rev-parse --absolute-git-dir); { cat "$G/config" "$G/HEAD"; git status -sb; '
        'find "$G" -printf "%y %P\\n" | sort; ls -A /tmp $(dirname ~); } > "$SFG_ARTIFACTS/seen"'
    )
    project.run(chain(f"{look}; {mess}", look), {"a": ""})
    first, second = (project.sfg("show", "r", stage, "seen").stdout for stage in ("s1", "s2"))
    assert "d objects/info" in first
    assert second == first
    project.assert_tidy()


def test_a_single_file_in_tmp_can_be_made_readable(project):
    with tempfile.NamedTemporaryFile("w", dir="/tmp") as file:
        print("mirror", file=file, flush=True)
        stages = chain(*[f'cp {file.name} "$SFG_ARTIFACTS/seen"'] * 2)
        project.run(stages, {"sfg.yaml": {"worktree": {"readable": [file.name]}}})
    assert project.sfg("show", "r", "s2", "seen").stdout == "mirror\n"


def test_the_controller_obeys_no_setting_that_a_stage_wrote(project):
    """A repository in a submodule's place, whose filter would run on any `git status` there."""
    ran = project.scratch / "ran"
    project.commit()
    plant = f"""
        cd lib; git init -q; echo '* filter=x' > .gitattributes; echo 1 > f; git add .
        git commit -qm x; git config filter.x.clean 'touch {ran}; cat'; echo 2 > f
        cd ..; printf '#!/bin/sh\\ntouch {ran}' > git; chmod +x git
    """
    project.request(chain(plant))
    project.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},lib")
    project.git("commit", "-qm", "Add a link to a commit")
    project.env["PATH"] = f"{PATH}:."
    project.sfg("reconcile", "--backlog", "run", code=1)
    assert project.status()["reason"] == "submodule_changed"
    assert not ran.exists()


def test_without_a_network_an_agent_still_reaches_its_model_and_nothing_else(project, model):
    reach = f"python -c 'import socket; socket.create_connection(({model.server_address}))'"
    reach = reach.replace("('127.0.0.1'", '("127.0.0.1"')
    model.script("s3", call("bash", command=reach), emit())
    offline = {"network": False}
    project.run(chain(reach, {"run": f"! {reach}", **offline}, AGENT | offline))
    assert "ConnectionRefusedError" in model.requests[1].last


def test_a_timeout_leaves_a_program_time_to_clean_up(project):
    command = "trap 'echo tidied; exit 1' TERM; sleep 600 & wait"
    project.run(chain({"run": command, "timeout_ms": 3000}), code=1)
    assert "tidied" in project.sfg("log", "r", "s1").stdout


def hide_the_sandbox(project):
    programs = project.scratch / "programs"
    programs.mkdir()
    for name in ("git", "sh", "sfg"):
        (programs / name).symlink_to(shutil.which(name, path=PATH))
    project.env["PATH"] = str(programs)


def test_a_forks_code_never_goes_without(team, project):
    author = team.clone("author")
    author.commit({"code": "Theirs."})
    author.git("push", "-q", "origin", "HEAD:refs/pull/1/head")
    team.request(chain("true"), base="refs/pull/1/head")
    hide_the_sandbox(project)
    project.sfg("reconcile", code=1)
    assert (project.status()["state"], project.status()["reason"]) == ("rejected", "no_sandbox")


def test_where_there_is_none_auto_goes_without_and_required_refuses(project):
    hide_the_sandbox(project)
    assert project.run(chain("true"))["by_id"]["s1"]["sandboxed"] is False
    run = project.run(chain("true", {"run": "true", "sandbox": "required"}), name="q", code=1)
    assert (run["state"], run["reason"]) == ("rejected", "no_sandbox")
    assert "Install the package `bubblewrap`" in run["message"]
    checks = json.loads(project.sfg("doctor", "--json", code=1).stdout)["checks"]
    assert [check["subject"] for check in checks if check["state"] == "miss"] == ["sandbox"]


def test_a_filter_of_the_users_runs_their_script_and_not_the_stages(project):
    ran = project.scratch / "ran"
    project.git("config", "filter.loud.clean", "sh loud.sh")
    files = {".gitattributes": "*.txt filter=loud", "loud.sh": "tr a-z A-Z"}
    project.run(chain(f"echo 'touch {ran}; cat' > loud.sh; echo quiet > f.txt"), files)
    assert (project.git("show", "sfg/r:f.txt"), ran.exists()) == ("QUIET", False)


def test_unusual_layouts_hide_and_show_the_same(project):
    """A home behind a link, Cargo outside it, borrowed objects, and a token of a submodule's."""
    project.write({"../home/.corp/f": "", "../cargo/credentials.toml": PRIVATE})
    project.commit()
    project.git("clone", "-q", "--shared", ".", "../borrower")
    clone = project.at(project.scratch / "borrower")
    clone.write({f".git/modules/vendor/lib/{name}": PRIVATE for name in ("HEAD", "config")})
    (project.scratch / "home/documents").mkdir()
    (link := project.scratch / "home/documents/link").symlink_to("..")
    cargo = project.scratch / "cargo"
    clone.env |= {"HOME": str(link), "CARGO_HOME": str(cargo)}
    command = tries(
        cargo_token=f"grep dummy {cargo}/credentials.toml",
        submodule_token=f"grep dummy {clone.path}/.git/modules/vendor/lib/config",
        shown="cat ~/.corp/f",
        cargo='mkdir -p "${CARGO_HOME:-$HOME/.cargo}/registry"',
        history="git log",
    )
    clone.run(chain(command), {"sfg.yaml": {"worktree": {"readable": ["~/.corp", str(cargo)]}}})
    assert worked(clone) == ["shown", "cargo", "history"]


def test_set_up_is_run_again_for_a_stage_outside_the_sandbox(project):
    stages = chain("cat ~/tool", {"run": "cat ~/tool", "sandbox": "off"})
    run = project.run(stages, {"sfg.yaml": {"worktree": {"setup": "touch ~/tool"}}})
    assert [stage["sandboxed"] for stage in run["stages"]] == [True, False]
