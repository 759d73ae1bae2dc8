"""A request's `until`: only that stage and those before it run, and then a person is asked."""

from sfg.reconcilers.draft import Draft


def held_back(draft: Draft) -> set[str]:
    last = (draft.run.request or {}).get("until")
    answers = (gate.answer for gate in draft.gates.values() if gate.kind == "until")
    if last is None or any(answer and answer.choice == "approve" for answer in answers):
        return set()
    wanted = {last, *draft.plan.ancestors(last)}
    return {stage.id for stage in draft.plan.stages if stage.id not in wanted and not stage.on_call}


def ask_to_go_on(draft: Draft) -> None:
    if all(draft.stage(name).ended for name in held_back(draft)):
        return
    last = draft.stage((draft.run.request or {})["until"])
    if last.ended and not any(gate.kind == "until" for gate in draft.open_gates()):
        merged = draft.merged(last.passes or (str(draft.run.base),), f"Merge {last.id}")
        if merged is not None:
            message = f"The run was to stop after {last.id}. Go on?"
            draft.wait_for_person("until", None, merged.commit, message)
