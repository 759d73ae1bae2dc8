"""The deploy adapters. Each stops at its first failing step, and none rolls anything back."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path

from sfg.catalog.text import listing
from sfg.controller.devteam import terraform
from sfg.controller.devteam.gate import Gate
from sfg.controller.devteam.given import Given, own_artifact
from sfg.controller.devteam.shell import Shell, StepFailedError

_ROLLED_OUT = ("Deployment", "StatefulSet", "DaemonSet")


def plan(given: Given, shell: Shell) -> Gate:
    settings, gate = given.settings.deploy, Gate("Terraform has nothing to change.")
    shell.seconds = settings.timeout_s
    try:
        with terraform.planned(settings.terraform, shell) as made:
            own_artifact("plan.txt").write_bytes(made.text)
    except StepFailedError as error:
        gate.halt(str(error))
        return gate
    gate.fields |= {"plan_digest": made.digest, "changes": made.changes}
    if made.changes:
        gate.summary = f"Terraform will {listing(made.changes)}."
    if made.drifted:
        gate.warnings.append(f"Changed outside Terraform: {listing(made.drifted)}.")
    elif settings.terraform.auto_approve or not made.changes:
        why = "`auto_approve` is set, and nothing has drifted." if made.changes else gate.summary
        gate.fields["skip"] = {"plan-approval": why}
    return gate


def deploy(given: Given, shell: Shell) -> Gate:
    settings = given.settings.deploy
    shell.seconds, shell.env = settings.timeout_s, {"DEPLOY_ENVIRONMENT": settings.environment}
    gate = Gate(f"{given.commit[:7]} is deployed to {settings.environment}.")
    if settings.adapter == "local":
        gate.summary = "Nothing shipped: the local adapter only verifies."
    elif not settings.smoke_commands:
        gate.warnings.append("Nothing was smoke-tested. Set `deploy.smoke_commands`.")
    gate.fields = {
        "deploy_adapter": settings.adapter,
        "environment": settings.environment,
        "deploy_completed": False,
        "smoke_tests_passed": None,
        "rollback_executed": False,
    }
    try:
        ADAPTERS[settings.adapter](given, shell)
        gate.fields["deploy_completed"] = settings.adapter != "local"
        for command in settings.smoke_commands:
            gate.fields["smoke_tests_passed"] = False
            shell.step(shutil.which("bash") or "sh", "-ec", command)
            gate.fields["smoke_tests_passed"] = True
    except StepFailedError as error:
        runbook = f"sfg show {given.run} runbook runbook.md"
        gate.halt(f"Nothing was rolled back: see `{runbook}`. {error}")
    gate.fields["adapter_result"] = [{"step": r.command, "exit": r.code} for r in shell.history]
    own_artifact("deploy.log").write_text(shell.transcript, "utf-8")
    return gate


def _local(given: Given, shell: Shell) -> None:
    if (command := given.command("test")) and (result := shell.run(command)).code:
        raise StepFailedError(result.account)


def _custom(given: Given, shell: Shell) -> None:
    settings = given.settings.deploy.custom
    is_own = Path(settings.script).is_file()
    shell.step(str(Path(settings.script).absolute()) if is_own else settings.script, *settings.args)


def _compose(given: Given, shell: Shell) -> None:
    settings = given.settings.deploy.compose
    compose = ["docker", "compose", "--project-name", settings.project_name]
    compose += ["--file", settings.compose_file] if settings.compose_file else []
    model = json.loads(shell.step(*compose, "config", "--format", "json", private=True))
    services = model.get("services", {}).values()
    sources = [
        *(v["source"] for s in services for v in s.get("volumes", ()) if v["type"] == "bind"),
        *(e.get("file", "") for key in ("configs", "secrets") for e in model.get(key, {}).values()),
    ]
    if doomed := [source for source in sources if Path(source).is_relative_to(Path.cwd())]:
        mounted = listing(str(Path(source).relative_to(Path.cwd())) for source in doomed)
        raise StepFailedError(
            f"The Compose file mounts {mounted} from a worktree that goes when the run ends. "
            "Build it into the image, or mount it by an absolute path."
        )
    shell.step(*compose, "pull", "--ignore-buildable")
    shell.step(*compose, "build", *(["--no-cache"] if settings.build_no_cache else []))
    shell.step(*compose, "up", "--detach", "--wait")


def _kubernetes(given: Given, shell: Shell) -> None:
    settings = given.settings.deploy.kubernetes
    namespace = ["--namespace", settings.namespace] if settings.namespace else []
    timeout = f"--timeout={given.settings.deploy.timeout_s}s"
    if settings.strategy == "helm":
        values = (f"--values={file}" for file in settings.values_files)
        chart = [settings.release, f"./{settings.chart_dir}", *values, *namespace]
        shell.step("helm", "template", *chart, private=True)
        upgrade = ["helm", "upgrade", "--install", *chart, "--kube-context", settings.context]
        shell.step(*upgrade, "--wait", timeout)
        return
    kubectl, folder = ["kubectl", "--context", settings.context], settings.manifests_dir
    is_kustomized = any(Path(folder).glob("[Kk]ustomization*"))
    source = ["--kustomize", folder] if is_kustomized else ["--recursive", "--filename", folder]
    apply = [*kubectl, "apply", *namespace, *source]
    shell.step(*apply, "--dry-run=client")
    applied = json.loads(shell.step(*apply, "--output=json", private=True))
    for item in applied.get("items", [applied]):
        if item["kind"] in _ROLLED_OUT:
            name = f"{item['kind']}/{item['metadata']['name']}"
            place = item["metadata"]["namespace"]
            shell.step(*kubectl, "rollout", "status", name, "--namespace", place, timeout)


def _terraform(given: Given, shell: Shell) -> None:
    with terraform.planned(given.settings.deploy.terraform, shell) as made:
        if made.digest != given.payload("deploy-plan").get("plan_digest"):
            raise StepFailedError(
                "Nothing was applied, since the plan is no longer the one that was approved. "
                f"`sfg retry {given.run} deploy-plan` makes a new one, and asks again."
            )
        shell.step(*made.apply)


ADAPTERS: dict[str, Callable[[Given, Shell], None]] = {
    "local": _local,
    "custom": _custom,
    "docker-compose": _compose,
    "kubernetes": _kubernetes,
    "terraform": _terraform,
}
