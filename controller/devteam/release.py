"""Between the last audit and the deploy: readiness, and the sign-off."""

from sfg.controller.devteam import documents
from sfg.controller.devteam.gate import Gate
from sfg.controller.devteam.given import Given
from sfg.controller.devteam.shell import Shell

_COST_CEILING = 10
_SHIPPING = ("deploy-plan", "plan-approval", "deploy")


def readiness(given: Given, _: Shell) -> Gate:
    runbook, doubts = given.payload("runbook"), []
    wanted, rows = documents.criteria(given.brief), given.payload("qa").get("criterion_to_test", ())
    is_one_to_one = 0 < len(wanted) == len(rows) == len({(r["file"], r["test"]) for r in rows})
    if not is_one_to_one:
        doubts.append("The criteria and the tests are not one to one." if wanted else "No brief.")
    if given.command("test") is None:
        doubts.append("The controller has run no tests.")
    if runbook.get("docs_surface_affected") and not given.payload("pre-review").get("docs_updated"):
        doubts.append("Users will notice the change, and no docs have changed.")
    gate = Gate(" ".join(doubts) or "Each criterion has its own passing test.")
    gate.fields["criterion_to_test_mapping_is_one_to_one"] = is_one_to_one
    if not doubts:
        gate.fields["skip"] = given.skips({"acceptance": gate.summary})

    if (times := runbook.get("cost_delta_multiplier", 1)) >= _COST_CEILING:
        question = f"The running cost goes up {times:g} times. Give a reason to go on, or reject."
        if ruling := given.ruling_on(question):
            gate.fields["cost_gate_override"] = ruling
            gate.warnings.append(f"{ruling['by']} accepted {times:g} times the running cost.")
        else:
            gate.questions.append(question)
    return gate


def sign_off(given: Given, _: Shell) -> Gate:
    accepted, deploy, why = given.payload("acceptance"), given.settings.deploy, None
    if given.task.input.get("deploy") is False:
        why = "Nothing shipped: the request says `deploy: false`."
    elif accepted.get("deploy_requested") is False:
        why = "Nothing shipped: the PM asked for no deploy."
    elif "deploy" in given.settings.skip_stages:
        why = "Nothing shipped: `skip_stages` lists deploy."
    skip = dict.fromkeys(_SHIPPING, why) if why else {}
    if not why and deploy.adapter != "terraform":
        skip = dict.fromkeys(_SHIPPING[:2], f"The {deploy.adapter} adapter makes no plan.")
    fields = {"pm_signoff": True, "deploy_requested": not why, "commit": given.commit}
    by = "the PM" if accepted else "its tests"
    return Gate(f"{given.commit[:7]} is signed off, accepted by {by}.", fields | {"skip": skip})
