"""The campaigns' counts, which are printed together at the end."""

from collections import Counter, defaultdict

import pytest

from support.scale import FULL, SEED


@pytest.fixture
def count(request):
    """Adds to the counts under a heading. They travel with the report, from whichever worker."""
    return lambda heading, counts: request.node.user_properties.append(
        ("counts", (heading, {str(name): number for name, number in counts.items()}))
    )


def pytest_terminal_summary(terminalreporter, config):
    totals = defaultdict(Counter)
    for report in (*terminalreporter.getreports("passed"), *terminalreporter.getreports("failed")):
        for name, value in getattr(report, "user_properties", ()):
            if name == "counts":
                totals[value[0]].update(value[1])
    if totals and (FULL or config.option.capture == "no"):
        terminalreporter.section(f"the counts of seed {SEED}")
        for heading, counts in sorted(totals.items()):
            told = ", ".join(f"{number:,} {name}" for name, number in counts.items())
            terminalreporter.line(f"{heading}: {told}")
