"""Whether this is `make soak` or the suite's short version of it, and with which seed."""

import os

FULL = os.environ.get("SOAK") == "full"
SEED = int(os.environ.get("SOAK_SEED") or 1)
