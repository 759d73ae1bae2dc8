"""`python -m sfg.controller.devteam NAME`, as the pack's stage files run it."""

import os
import sys
from pathlib import Path

import msgspec

from sfg.controller.devteam import approvals, claims, deploy, pre_review, preparing, release
from sfg.controller.devteam.given import Given
from sfg.controller.devteam.shell import MissingProgramError, Shell

STAGES = {
    "triage": preparing.triage,
    "questions": preparing.questions,
    "scope": preparing.scope,
    "pre-review": pre_review.pre_review,
    "approvals": approvals.approvals,
    "readiness": release.readiness,
    "sign-off": release.sign_off,
    "deploy-plan": deploy.plan,
    "deploy": deploy.deploy,
}
CHECKS = {
    "check-brief": claims.brief,
    "check-spec": claims.spec,
    "check-build": claims.build,
    "check-qa": claims.qa,
    "check-methods": claims.methods,
}


def main(name: str) -> int:
    given = msgspec.json.decode(Path(os.environ["SFG_INPUT"]).read_bytes(), type=Given)
    try:
        if name in STAGES:
            gate = STAGES[name](given, Shell())
            Path(os.environ["SFG_OUTPUT"]).write_bytes(msgspec.json.encode(gate.as_envelope()))
            return 0
        claim = claims.Claim.handed_in(given)
        problems = list(CHECKS[name](claim, Shell())) if claim.advances else []
    except MissingProgramError as error:
        print(error)
        return 127
    print(*problems, sep="\n")
    return int(bool(problems))


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] not in {*STAGES, *CHECKS} or "SFG_INPUT" not in os.environ:
        sys.exit(f"A stage runs this, with one of: {', '.join([*STAGES, *CHECKS])}.")
    sys.exit(main(sys.argv[1]))
