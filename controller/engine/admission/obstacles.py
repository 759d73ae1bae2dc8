"""What keeps a plan from running on this machine. It is asked before anything is spent."""

import re
from collections.abc import Iterator

from sfg.catalog.manifest import Manifest
from sfg.catalog.plan import Plan
from sfg.catalog.reasons import Reason
from sfg.catalog.request import Task
from sfg.controller.engine.admission import programs
from sfg.controller.engine.attempts import sandbox
from sfg.controller.engine.attempts.environment import base_environment
from sfg.gitstore import checkout, submodules
from sfg.gitstore.objects import SFG
from sfg.gitstore.repository import Repository
from sfg.reconcilers.request import Refusal


def obstacles(
    repo: Repository,
    manifest: Manifest,
    plan: Plan,
    base: str | None,
    *,
    of_this_machine: bool = True,
    counts_on_cache: bool = False,
) -> Iterator[Refusal]:
    if other := _other_repository(repo, plan.task):
        message = f"The task's {other} is not this repository, and sfg works only in its own."
        yield Refusal(Reason.UNSUPPORTED, message)
    if not of_this_machine:
        return
    if base and (lack := submodules.obstacle(repo, base)):
        yield Refusal(Reason.INCOMPLETE_CHECKOUT, lack)
    if lack := programs.first_unmet(plan.requires, base_environment(SFG)):
        yield Refusal(Reason.MISSING_PROGRAM, lack)
    agents = (s for s in plan.agents if not (s.id in plan.shared or (counts_on_cache and s.cache)))
    for host in dict.fromkeys(str(stage.agent) for stage in agents):
        if lack := programs.missing_client(host, manifest):
            yield Refusal(Reason.MISSING_HOST, lack)
    strict = [stage.id for stage in plan.stages if stage.sandbox == "required" and not stage.ask]
    if strict and (lack := sandbox.obstacle()):
        yield Refusal(Reason.NO_SANDBOX, f"{strict[0]} needs the sandbox, and {lack}")
    if manifest.isolation == "in-place" and (lack := checkout.why_unfit(repo)):
        yield Refusal(Reason.DIRTY_CHECKOUT, lack)


def _other_repository(repo: Repository, task: Task) -> str | None:
    root = repo.checkout or repo.git_dir
    if task.checkout and (root / task.checkout).resolve() != root:
        return f"`checkout: {task.checkout}`"
    if task.repository and not any(
        re.search(rf"[/:]{re.escape(task.repository)}(\.git)?/?$", url, re.IGNORECASE)
        for url in repo.remote_urls()
    ):
        return f"`repository: {task.repository}`"
    return None
