"""`sfg stats`: the dashboard's insights as a table."""

from datetime import UTC, datetime

from sfg.catalog.text import count, one_line
from sfg.controller.cli.terminal import header, paint, say, say_json, table, warn
from sfg.gitstore.history import History
from sfg.gitstore.stats import By, Figures
from sfg.gitstore.store import Store


def stats(store: Store, by: By, days: int, pipeline: str | None, *, as_json: bool) -> None:
    found = History(store).stats(by, days, datetime.now(UTC).date(), pipeline)
    if found.left_out:
        warn(
            f"Left out: {count(found.left_out, 'run')}, damaged or in an archive that "
            "`sfg sync --archive` fetches."
        )
    if as_json:
        say_json(found)
    elif not found.groups:
        what = "run" if by == "pipeline" else "stage" if by == "stage" else f"stage with a {by}"
        what += f" of the pipeline `{one_line(pipeline)}`" if pipeline else ""
        say(
            f"No {what} has ended since {found.since}. `--days 0` looks at all."
            if days
            else f"No {what} has ended yet."
        )
    else:
        unit = "RUNS" if by == "pipeline" else "STAGES"
        titles = (by.upper(), unit, "PASSED", "FIRST TRY", "MEDIAN TIME", "COST", "TOKENS")
        rows = [_row(one_line(group.name, 80), group) for group in found.groups]
        total = _row("all", found.total)
        say(*table([header(*titles), *rows, *[total] * (len(rows) > 1)]))
        say(paint(f"Runs that ended from {found.since} to {found.until}, UTC.", "dim"))


def _row(name: str, figures: Figures) -> list[str]:
    return [name, *figures.spelled(), ""]
