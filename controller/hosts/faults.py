"""What a provider's refusal means, whichever client passes it on and however it words it."""

import re

from sfg.catalog.reasons import Reason
from sfg.catalog.text import one_line
from sfg.controller.engine.attempts.host import AttemptError

_USED_UP = re.compile(
    r"insufficient_quota|usage.limit|credit balance|(hit|reached) your [\w -]{0,20}limit"
    r"|(weekly|daily|session|\d+-hour) limit|exhausted your (daily quota|capacity)"
    r"|quota exceeded\. check",
    re.IGNORECASE,
)
# Only how a notice begins. A model may well say that it has added a daily limit.
_NOTICE = re.compile(
    r"\W*(you('ve|\u2019ve| have) (hit|reached|exhausted) your [\w -]{0,20}(limit|quota|capacity)"
    r"|(claude (ai )?)?(usage|weekly|daily|session|\d+-hour) limit reached"
    r"|(your )?credit balance is too low)",
    re.IGNORECASE,
)
_REFUSED_KEY = re.compile(
    r"API_KEY_INVALID|(invalid|incorrect|no) api.key|unauthorized|authentication.(error|failed)"
    r"|not logged in|authorization is required|token (has )?expired",
    re.IGNORECASE,
)
_PASSING = re.compile(
    r"overloaded|high demand|rate.limit|connection|timed? ?out|fetch failed|stream disconnected",
    re.IGNORECASE,
)
_STATUS = re.compile(r"(?:^|status|code|error|http)\W{0,4}([45]\d\d)\b", re.IGNORECASE)
_A_LONG_WAIT = 300
_LONGEST_NOTICE = 300
_PAUSES = (1.0, 2.0, 4.0)
_LONGEST_PAUSE = 60


def refusal(said: str, status: int | None = None, wait: float | None = None) -> AttemptError:
    """Without a `status`, one is looked for in the words."""
    if status is None and (found := _STATUS.search(said)):
        status = int(found[1])
    if status in (None, 400, 402, 403, 429) and (
        status == 402 or _USED_UP.search(said) or (wait or 0) > _A_LONG_WAIT
    ):
        reason = Reason.USAGE_LIMIT
    elif status in (401, 403) or (status in (None, 400) and _REFUSED_KEY.search(said)):
        reason = Reason.BAD_KEY
    elif (
        status in (408, 409, 429) or (status or 0) >= 500 or (not status and _PASSING.search(said))
    ):
        reason = Reason.MODEL_UNAVAILABLE
    else:
        reason = Reason.MODEL_ERROR
    lead = f"The provider answered {status}" if status else "The model call failed"
    return AttemptError(reason, f"{lead}: {one_line(said, 600)}", wait)


def pause_after(error: AttemptError, retries: int) -> float | None:
    """The seconds to wait before asking a busy provider again. None if it is time to give up."""
    wait = error.retry_after or 0
    may_pass = error.reason == Reason.MODEL_UNAVAILABLE and wait <= _LONGEST_PAUSE
    return max(_PAUSES[retries], wait) if may_pass and retries < len(_PAUSES) else None


def is_limit_notice(said: str) -> bool:
    """Some clients say that a subscription is used up as if the model had, and exit with 0."""
    return len(said) <= _LONGEST_NOTICE and _NOTICE.match(said) is not None
