"""Measure sfg against its targets, in scratch repositories."""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks import conversation, dashboard, growth, rivals, watching
from benchmarks.harness import Bench

ROWS = {
    "short": rivals.short,
    "long": rivals.long,
    "wide": rivals.wide,
    "status": rivals.status,
    "history": growth.history,
    "stages": growth.stages,
    "latency": watching.latency,
    "idle": watching.idle,
    "files": growth.files,
    "packed": growth.packed,
    "dashboard": dashboard.pages,
    "conversation": conversation.turns,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of: {', '.join(ROWS)}")
    parser.add_argument("--rounds", type=int, help="for every row, in place of its own number")
    asked = parser.parse_args()
    if unknown := [name for name in asked.rows if name not in ROWS]:
        parser.error(f"There is no row `{unknown[0]}`. Choose from: {', '.join(ROWS)}.")
    if asked.rounds is not None and asked.rounds < 1:
        parser.error("--rounds must be 1 or more.")

    print(f"Medians, on {os.cpu_count()} cores with a load of {os.getloadavg()[0]:.1f}.\n")
    print("| Work | Measured | Against | Result | Target | |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(prefix="sfg-bench-") as scratch:
        bench = Bench(Path(scratch), asked.rounds)
        for name in asked.rows or ROWS:
            for row in ROWS[name](bench):
                print(row, flush=True)


if __name__ == "__main__":
    main()
