"""A controller for one run, which outlives the caller and leaves when the run ends or waits."""

import subprocess
import sys
import tempfile
import threading
from concurrent.futures import Future
from pathlib import Path

from sfg.catalog.text import one_line
from sfg.controller.operations.inbox import letters_about
from sfg.gitstore.store import Store

# -P: the repository is the working directory, and its modules must not shadow sfg's.
_CONTROLLER = (sys.executable, "-P", "-m", "sfg.controller.cli.background")

_at_work: dict[tuple[Path, str, str], Future[str]] = {}
_lock = threading.Lock()


def controller_for(store: Store, run_id: str) -> Future[str]:
    """Starts one, unless this process has. The result is the last that it printed."""
    # One that was started for earlier letters may be leaving, and would not see these.
    letters = letters_about(store, run_id)
    key = (store.repo.common_dir, run_id, repr(letters))

    def see_out() -> None:
        with output:
            process.wait()
            output.seek(0)
            said = output.read()[-1000:].decode(errors="replace")
        with _lock:
            _at_work.pop(key).set_result(one_line(said, 1000))

    with _lock:
        if key not in _at_work:
            output = tempfile.TemporaryFile()  # noqa: SIM115
            process = subprocess.Popen(
                [*_CONTROLLER, run_id],
                cwd=store.repo.checkout or store.repo.git_dir,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            _at_work[key] = Future()
            threading.Thread(target=see_out, daemon=True).start()
        return _at_work[key]
