"""A child process whose end is noticed at once."""

import contextlib
import os
import select
import subprocess


class Child(subprocess.Popen[bytes]):
    def wait(self, timeout: float | None = None) -> int:
        """With a timeout, `Popen` polls, and its first pause is as long as a quick program runs."""
        if timeout and self.poll() is None:
            with contextlib.suppress(AttributeError, OSError):  # Only Linux has these descriptors.
                descriptor = os.pidfd_open(self.pid)
                try:
                    end = select.poll()
                    end.register(descriptor, select.POLLIN)
                    timeout = None if end.poll(max(timeout, 0) * 1000) else 0
                finally:
                    os.close(descriptor)
        return super().wait(timeout)
