"""`make docs`: write the page that lists the reasons and the limits, from the code."""

from pathlib import Path

from sfg.catalog import limits
from sfg.catalog.reasons import Reason

PAGE = Path(__file__).resolve().parent.parent / "docs" / "reasons.md"
LIMITS = {
    "A catalog file": limits.size(limits.FILE_BYTES),
    "An eval's dataset": limits.size(limits.DATASET_BYTES),
    "A catalog file's values, with aliases expanded": f"{limits.EXPANDED_VALUES:,}",
    "Nesting, in a file or an envelope": limits.NESTING,
    "A schema's values, with references filled in": f"{limits.SCHEMA_VALUES:,}",
    "Depth of includes": limits.INCLUDE_DEPTH,
    "A pipeline's stages": f"{limits.STAGES:,}",
    "An envelope": limits.size(limits.ENVELOPE_BYTES),
    "An artifact": limits.size(limits.ARTIFACT_BYTES),
    "An attempt's artifacts": (
        f"{limits.ARTIFACT_FILES:,} files, {limits.size(limits.ARTIFACTS_BYTES)}"
    ),
    "An attempt's kept files": f"{limits.KEPT_FILES:,} files, {limits.size(limits.KEPT_BYTES)}",
    "Files from `setup` or `copy` that git does not ignore": f"{limits.UNIGNORED_LOCAL_FILES:,}",
}


def page() -> str:
    head, tail = limits.size(limits.LOG_HEAD_BYTES), limits.size(limits.LOG_TAIL_BYTES)
    lines = [
        "<!-- Written by `make docs`. -->",
        "# Reasons and limits",
        "",
        "A run, a stage or an attempt has a `reason` for scripts, and a `message` for people.",
        "",
        "| Reason | What to do |",
        "|---|---|",
        *(f"| `{reason}` | {reason.advice} |" for reason in sorted(Reason)),
        "",
        "## Limits",
        "",
        "| Of | Refused past |",
        "|---|---|",
        *(f"| {what} | {limit} |" for what, limit in LIMITS.items()),
        "",
        f"Output has no limit. A stored log keeps the first {head} and the last {tail}, and a",
        f"check's evidence {limits.size(limits.EVIDENCE_BYTES)} of the two ends.",
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
