"""Loaded by the server from which the storm's controllers are forked."""

import os
import select
import time

import victim

# libfaketime 0.9.10 shifts the deadline of Python's `sleep`, though it is a monotonic one.
time.sleep = lambda seconds: select.select([], [], [], seconds) and None
os.register_at_fork(before=victim.install)
