"""A controller for one run, with no terminal. The tools start it."""

import sys

from sfg.catalog.errors import SfgError
from sfg.controller.cli import driving
from sfg.controller.cli.opening import open_store

if __name__ == "__main__":
    try:
        driving.drive(open_store(), sys.argv[1], as_json=False)
    except SfgError as error:
        sys.exit(str(error))
