"""The stages that are never cached, whatever their `cache` says."""

from sfg.catalog.findings import Report
from sfg.catalog.gather import Written
from sfg.catalog.plan import Stage


def never_cached(stage: Stage) -> str | None:
    """What it is about the stage that rules the cache out."""
    traits = {
        "asks a person": stage.kind == "ask" or any(c.type == "gate" for c in stage.verify),
        "is consequential": stage.consequential,
        "is done by hand": stage.agent == "manual",
        "rules on escalations": stage.on_call,
    }
    return next((trait for trait, applies in traits.items() if applies), None)


def check_cache(written: Written, report: Report) -> None:
    stage = written.stage
    if stage.cache and (trait := never_cached(stage)):
        # The manifest may hand any stage to a person, and that must not break its pipeline.
        tell = report.warn if trait == "is done by hand" else report.error
        message = f"`{stage.id}` {trait}, so it is never cached. Remove `cache`."
        tell(written.body.key("cache"), "stage.invalid_cache", message)
