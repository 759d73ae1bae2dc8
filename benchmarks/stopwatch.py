"""Run a command, and print its milliseconds and its peak megabytes.

A process of its own, because a child's peak memory starts from that of its parent.
"""

import resource
import subprocess
import sys
import time

began = time.perf_counter()
code = subprocess.call(sys.argv[1:], stdout=sys.stderr)
took = time.perf_counter() - began
print(took * 1000, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)
sys.exit(code)
