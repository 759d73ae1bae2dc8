"""libfaketime 0.9.10 shifts the deadline of Python's `sleep`, though it is a monotonic one."""

import select
import time

time.sleep = lambda seconds: select.select([], [], [], seconds) and None
