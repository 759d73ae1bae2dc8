"""The adapters, on the real programs. There is no Docker daemon and no cluster."""

import json
import os
import socket

import pytest

from sfg.controller.devteam.shell import Shell, StepFailedError
from support.project import TOOLS, need
from support.shop import open_shop

DEPLOYMENT = {
    "apiVersion": "apps/v1",
    "kind": "Deployment",
    "metadata": {"name": "shop", "namespace": "live"},
}
COMPOSE = {"services": {"web": {"build": "."}, "db": {"image": "localhost:1/db"}}}


def deploying(desk, adapter, *programs, smoke=(), **keys):
    for program in programs:
        need(program, str(TOOLS))
    deploy = {"adapter": adapter, adapter: keys, "smoke_commands": list(smoke), "sandbox": "off"}
    desk.settings = {"deploy": deploy | {"environment": "staging", "timeout_s": 60}}


def steps(gate):
    return [(row["step"], row["exit"]) for row in gate["adapter_result"]]


@pytest.fixture
def past_the_connection(monkeypatch):
    """Lets an adapter go on from a step whose one fault was that nothing answered.

    A program reads its whole command line before it connects, so a wrong one still fails.
    """
    step = Shell.step

    def lenient(shell, *argv, **options):
        try:
            return step(shell, *argv, **options)
        except StepFailedError as error:
            if not any(sign in str(error) for sign in ("refused", "nobody.sock")):
                raise
            return json.dumps(DEPLOYMENT).encode()

    return lambda: monkeypatch.setattr(Shell, "step", lenient)


@pytest.fixture
def no_daemon(desk, monkeypatch):
    """The socket's path is short, since its length is limited."""
    (plugins := desk.project.scratch / "home/.docker/cli-plugins").mkdir(parents=True)
    (plugins / "docker-compose").symlink_to(TOOLS / "docker-compose")
    monkeypatch.setenv("DOCKER_HOST", f"unix:///tmp/sfg-{os.getpid()}/nobody.sock")


@pytest.fixture
def no_cluster(desk, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        server = {"server": f"http://127.0.0.1:{deaf.getsockname()[1]}"}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "c", "cluster": server}],
            "contexts": [{"name": "staging", "context": {"cluster": "c"}}],
        }
        desk.project.write({"kubeconfig": config})
        monkeypatch.setenv("KUBECONFIG", str(desk.project.path / "kubeconfig"))
        yield


def test_custom_passes_arguments_as_text_and_stops_at_the_first_failing_smoke_test(desk):
    desk.project.write({"ship.sh": '#!/bin/sh\necho "$DEPLOY_ENVIRONMENT $1" > shipped\n'})
    (desk.project.path / "ship.sh").chmod(0o755)
    deploying(desk, "custom", script="ship.sh", args=["$(id); x"], smoke=["false", "touch later"])
    found = desk.gate("deploy")
    assert (desk.project.path / "shipped").read_text() == "staging $(id); x\n"
    assert [code for _, code in steps(found)] == [0, 1]
    facts = ("status", "deploy_completed", "smoke_tests_passed", "rollback_executed")
    assert [found[key] for key in facts] == ["FAIL", True, False, False]
    assert "sfg show r runbook runbook.md" in found["said"]


@pytest.mark.parametrize(
    ("script", "said"), [("absent.sh", "No such file"), ("sleep", "timed out")]
)
def test_a_deploy_that_fails_is_not_smoke_tested(desk, script, said):
    deploying(desk, "custom", script=script, args=["60"], smoke=["true"])
    desk.settings["deploy"]["timeout_s"] = 1
    found = desk.gate("deploy")
    assert (found["deploy_completed"], found["smoke_tests_passed"]) == (False, None)
    assert said in found["said"]


def test_local_only_verifies(desk):
    assert desk.gate("deploy")["deploy_completed"] is False
    desk.project.write({"shop/cart.py": ""})
    assert desk.gate("deploy")["status"] == "FAIL"


def test_compose(desk, no_daemon, past_the_connection):
    keys = {"project_name": "shop", "compose_file": "ops.yaml", "build_no_cache": True}
    deploying(desk, "docker-compose", "docker", "docker-compose", **keys)
    desk.project.write({"ops.yaml": {"services": {"web": {"imge": "x"}}}})
    assert "imge" in desk.gate("deploy")["said"]
    desk.project.write({"ops.yaml": {"services": {"web": {"image": "x", "volumes": ["./a:/a"]}}}})
    assert "mounts a from a worktree" in desk.gate("deploy")["said"]
    desk.project.write({"ops.yaml": COMPOSE, "Dockerfile": "FROM scratch\n"})
    assert [code for _, code in steps(desk.gate("deploy"))] == [0, 1]

    past_the_connection()
    found = desk.gate("deploy")
    assert found["said"] == ""
    assert [step.partition("ops.yaml ")[2] for step, _ in steps(found)] == [
        "config --format json",
        "pull --ignore-buildable",
        "build --no-cache",
        "up --detach --wait",
    ]


@pytest.mark.parametrize(
    ("files", "source"),
    [
        ({}, "--recursive --filename k8s"),
        ({"k8s/kustomization.yaml": {"resources": ["shop.yaml"]}}, "--kustomize k8s"),
    ],
)
def test_kubectl(desk, no_cluster, past_the_connection, files, source):
    desk.project.write({"k8s/shop.yaml": DEPLOYMENT} | files)
    deploying(desk, "kubernetes", "kubectl", context="staging", namespace="live")
    assert [code for _, code in steps(desk.gate("deploy"))] == [1]
    past_the_connection()
    found = desk.gate("deploy")
    assert found["said"] == ""
    assert [step.removeprefix("kubectl --context staging ") for step, _ in steps(found)] == [
        f"apply --namespace live {source} --dry-run=client",
        f"apply --namespace live {source} --output=json",
        "rollout status Deployment/shop --namespace live --timeout=60s",
    ]
    deploying(desk, "kubernetes", context="production")
    assert "production" in desk.gate("deploy")["said"]


def test_helm(desk, no_cluster, past_the_connection):
    chart = {
        "chart/Chart.yaml": {"apiVersion": "v2", "name": "shop", "version": "1.0.0"},
        "chart/templates/a.yaml": 'kind: {{ required "kind is needed" .Values.kind }}\n',
        "live.yaml": {"kind": "ConfigMap"},
    }
    desk.project.write(chart)
    past_the_connection()
    deploying(desk, "kubernetes", "helm", context="staging", strategy="helm")
    assert "kind is needed" in desk.gate("deploy")["said"]
    desk.settings["deploy"]["kubernetes"]["values_files"] = ["live.yaml"]
    found = desk.gate("deploy")
    assert found["said"] == ""
    assert [(step.split()[1], code) for step, code in steps(found)] == [
        ("template", 0),
        ("upgrade", 1),
    ]


def infrastructure(state):
    return f"""
        terraform {{
          backend "local" {{ path = "{state}" }}
        }}
        variable "size" {{ sensitive = true }}
        resource "terraform_data" "shop" {{ triggers_replace = var.size }}
        """


@pytest.fixture
def terraform(desk, monkeypatch):
    """The file that has the state."""
    monkeypatch.setenv("CHECKPOINT_DISABLE", "1")
    state = desk.project.scratch / "state"
    desk.project.write({"ops/main.tf": infrastructure(state), "ops/a.tfvars": 'size = "hush"\n'})
    deploying(desk, "terraform", "terraform", working_dir="ops", var_files=["a.tfvars"])
    return state


def test_terraform_applies_the_plan_that_was_approved_and_no_other(desk, terraform):
    assert desk.gate("sign-off")["skip"] == {}
    planned = desk.gate("deploy-plan")
    assert (planned["changes"], planned.get("skip")) == (["create terraform_data.shop"], None)
    assert "terraform_data.shop will be created" in desk.artifact("plan.txt").read_text()

    desk.project.write({"ops/a.tfvars": 'size = "other"\n'})
    assert "no longer the one that was approved" in desk.gate("deploy")["said"]
    assert not terraform.exists()
    desk.project.write({"ops/a.tfvars": 'size = "hush"\n'})
    assert desk.gate("deploy")["deploy_completed"]
    assert "hush" in terraform.read_text()
    assert "hush" not in "".join(desk.artifact(n).read_text() for n in ("plan.txt", "deploy.log"))

    assert "no longer the one" in desk.gate("deploy")["said"]
    assert "plan-approval" in desk.gate("deploy-plan")["skip"]


def test_terraform_skips_the_approval_only_if_told_and_never_loses_its_state(desk, terraform):
    desk.settings["deploy"]["terraform"] |= {"auto_approve": True, "workspace": "default"}
    assert "`auto_approve` is set" in desk.gate("deploy-plan")["skip"]["plan-approval"]
    desk.project.write({"ops/main.tf": infrastructure("beside-the-code")})
    assert "Give it a remote backend" in desk.gate("deploy-plan")["said"]


@pytest.mark.slow
def test_a_grant_for_the_deploy_does_not_approve_its_plan(project):
    """On a track of the project's own, made of the pack's stages that need no model."""
    need("terraform", str(TOOLS))
    names = ["triage", "sign-off", "deploy-plan", "plan-approval", "deploy"]
    stages = [{"uses": f"stages/{name}.yaml"} for name in names]
    for stage, child in zip(stages, names[1:], strict=False):
        stage["route"] = [{"to": child}]
    stages[0]["entry"], state = True, project.scratch / "terraform.state"
    files = {
        "packs/dev-team/ship.pipeline.yaml": {"id": "dev-team/ship", "stages": stages},
        "main.tf": infrastructure(state),
        "a.auto.tfvars": 'size = "small"\n',
    }
    project.env["CHECKPOINT_DISABLE"] = "1"
    deploy = {"adapter": "terraform", "sandbox": "off", "secrets": ["CHECKPOINT_DISABLE"]}
    open_shop(project, {}, files, deploy=deploy, test=False, lint=False)
    grants = ("--allow-stage", "sign-off", "--allow-stage", "deploy")
    project.sfg("run", "dev-team/ship", "--id", "r", "--goal", "Ship", *grants, code=2)
    assert "will be created" in project.sfg("show", "r", "deploy-plan", "plan.txt").stdout
    assert not state.exists()
    project.sfg("answer", "r", "plan-approval-1", "approve", "--continue")
    assert "terraform_data" in state.read_text()
