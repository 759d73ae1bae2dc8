"""The commands before the build: triage, questions and scope."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from sfg.catalog import outline
from sfg.catalog.text import count, listing, suggestion
from sfg.controller.devteam import discovery, documents, heuristics
from sfg.controller.devteam.diff import Checkout
from sfg.controller.devteam.gate import Gate
from sfg.controller.devteam.given import Given
from sfg.controller.devteam.shell import Shell

_INPUTS = ("area", "deploy")


def apply_stoplist(gate: Gate, given: Given, topics: list[str]) -> bool:
    """True if the run must stop."""
    if not (topics and given.settings.track.stoplist):
        return False
    if given.task.input.get("force"):
        gate.warnings.append(f"`force` overrode the stoplist: {listing(topics)}.")
        return False
    gate.halt(f"This track is too light for {listing(topics)}. Use dev-team/full or /hotfix.")
    gate.fields["reason"] = "stoplist"
    return True


def request_text(given: Given) -> str:
    return "\n".join(filter(None, (given.task.goal, given.task.context, given.task.constraints)))


def triage(given: Given, shell: Shell) -> Gate:
    """Its payload is what every later stage knows of the project."""
    settings, gate = given.settings, Gate("The request fits this track.")
    if apply_stoplist(gate, given, heuristics.stoplist(request_text(given))):
        return gate
    skip = dict.fromkeys(settings.skip_stages, "`skip_stages` lists it.")
    if not given.task.goal:
        gate.halt("The team needs a goal. Give `--goal`, or `task: {goal: ...}` in the request.")
    for typed, meant in _misspelt(given.task.input):
        gate.halt(f"The input has `{typed}`. Did you mean `{meant}`?")
    # Where nobody has named the area and a brief is to come, `scope` goes by the brief.
    if settings.track.solo and (_named_area(given) or "scope" not in given.stages):
        skip |= _all_but_one_area(given, gate)
    for area in settings.areas:
        reviewers = sum(settings.may_review(name, area) for name in settings.reviewers)
        if reviewers * (len(settings.review_fanout) or 1) < settings.track.approvals:
            needed = count(settings.track.approvals, "approval")
            gate.halt(f"`{area}` needs {needed} from others than itself. Add to `reviewers`.")
    gate.fields |= {
        "areas": {name: area.paths for name, area in settings.areas.items()},
        "commands": {} if gate.blockers else _try_commands(given, shell, gate),
        "deploy_adapter": settings.deploy.adapter,
        "skip": {name: why for name, why in skip.items() if name.split("~")[0] in given.stages},
    }
    return gate


def _misspelt(keys: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Other keys are welcome, as an event's are. But a lost `deploy: false` would ship."""
    for key in (key for key in keys if key not in _INPUTS):
        for meant in get_close_matches(key.lower(), _INPUTS, cutoff=0.75):
            if abs(len(key) - len(meant)) <= 1:
                yield key, meant


def _named_area(given: Given) -> str | None:
    return given.task.input.get("area") or given.settings.solo_area


def _all_but_one_area(given: Given, gate: Gate) -> dict[str, str]:
    areas, briefed = given.settings.areas, given.payload("intent").get("area")
    chosen = _named_area(given) or (briefed if briefed in areas else next(iter(areas)))
    if chosen not in areas:
        gate.halt(
            f"There is no area `{chosen}`.{suggestion(chosen, areas)} Known: {listing(areas)}."
        )
    why = f"This track builds in one area, {chosen}. `--input area=NAME` picks another."
    return {f"build~{name}": why for name in areas if name != chosen}


def _try_commands(given: Given, shell: Shell, gate: Gate) -> dict[str, str | None]:
    """A worktree that lacks the project's tools is cheaper to find now than after a build."""
    checkout, commands = Checkout(given.commit), dict[str, str | None]()
    found = discovery.commands(checkout.paths(), checkout.text)
    for kind, stated in (("test", given.settings.test), ("lint", given.settings.lint)):
        command = found.get(kind) if stated is None else stated
        commands[kind] = command if isinstance(command, str) else None
        if isinstance(command, str) and shell.run(command).code:
            gate.warnings.append(f"`{command}` fails before any change, and must pass after it.")
    return commands


def questions(given: Given, _: Shell) -> Gate:
    listed = outline.sections(given.artifact("design.md", "design")).get("open technical questions")
    counted = given.payload("design").get("open_questions_count")
    if counted or documents.says_something(listed) or not given.settings.right_sizing:
        return Gate("The PM is to answer what is open.")
    skip = given.skips({"clarification": "The design leaves no question open."})
    return Gate("Nothing is open.", {"skip": skip})


def scope(given: Given, _: Shell) -> Gate:
    gate, areas = Gate("The brief fits this track."), given.settings.areas
    apply_stoplist(gate, given, heuristics.stoplist(documents.statements(given.brief)))
    planner = "design" if given.payload("design") else "requirements"
    active = given.payload(planner).get("active_areas", ())
    if given.settings.track.solo:
        gate.fields["skip"] = _all_but_one_area(given, gate)
    elif unknown := [name for name in active if name not in areas]:
        gate.warnings.append(f"There is no area {listing(unknown)}, so every area gets a builder.")
    elif active and not given.payload("clarification").get("scope_changed"):
        why = f"The {planner} stage calls only for {listing(active)}."
        gate.fields["skip"] = {f"build~{name}": why for name in areas if name not in active}
    return gate
