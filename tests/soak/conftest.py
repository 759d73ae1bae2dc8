"""The fuzzers' harness, and the campaigns' counts, which are printed together at the end."""

import os
import signal
import traceback
from collections import Counter, defaultdict
from itertools import count as numbers

import pytest
from hypothesis import Phase, given, seed, settings

from sfg.catalog.errors import SfgError
from support.scale import FULL, SEED

_HANG_CPU_SECONDS = 20
_READER_CPU_SECONDS = float(os.environ.get("SOAK_FUZZ_SECONDS") or 15)


class Hang(BaseException):
    pass


def _hang(*_):
    raise Hang


def _cpu_seconds():
    return sum(os.times()[:4])


@pytest.fixture
def fuzz(request, count):
    """Tries inputs, and fails with one for each place that raised what is not an `SfgError`."""

    def run(inputs, check, batch, *, shares=1):
        """The short version tries one batch, and the full one as many as its time allows."""
        faults, counts = {}, Counter()
        deadline = _cpu_seconds() + FULL * shares * _READER_CPU_SECONDS

        @settings(max_examples=batch, phases=[Phase.generate], derandomize=False)
        @given(inputs)
        def each(value):
            signal.setitimer(signal.ITIMER_VIRTUAL, _HANG_CPU_SECONDS)
            try:
                counts[check(value) or "taken"] += 1
            except SfgError:
                counts["refused"] += 1
            except (Exception, Hang) as error:
                counts["FAULTS"] += 1
                frames = traceback.extract_tb(error.__traceback__)
                ours = [
                    f"{f.filename}:{f.lineno}" for f in frames if "/lib/python" not in f.filename
                ]
                faults.setdefault(ours[-1], f"{error!r:.300} via {ours[-3:-1]} on {value!r:.1500}")
            finally:
                signal.setitimer(signal.ITIMER_VIRTUAL, 0)

        before = signal.signal(signal.SIGVTALRM, _hang)
        for number in numbers():
            seed(f"{SEED} {number}")(each)()
            if _cpu_seconds() >= deadline:
                break
        signal.signal(signal.SIGVTALRM, before)
        fates = {f"as {fate}" if isinstance(fate, int) else fate: n for fate, n in counts.items()}
        count(
            f"Fuzz, {request.node.name.removeprefix('test_')}", {"inputs": counts.total()} | fates
        )
        count("Fuzz", {"readers": 1, "inputs": counts.total()})
        assert not faults, "\n\n".join(f"{at}: {what}" for at, what in faults.items())
        assert counts.total() < 30 or len(counts) > 1, "every input met the same fate"

    return run


@pytest.fixture
def inside(project, monkeypatch):
    """The project, with its environment in place of the test's."""
    for key in os.environ.keys() - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(key)
    for key, value in project.env.items():
        monkeypatch.setenv(key, value)
    monkeypatch.chdir(project.path)
    return project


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
