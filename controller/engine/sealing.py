"""Which runs a controller believes, given the secrets that it has."""

import contextlib
from collections.abc import Iterable

from sfg.catalog.errors import SfgError
from sfg.catalog.names import SIGNING_SECRET
from sfg.controller.engine.machine.personal import sealing_keys
from sfg.gitstore.records import RunRecord
from sfg.gitstore.store import Store, Stored


def missing_secret(store: Store) -> str | None:
    """Unsealed state could be forged by whoever can push, and approvals along with it."""
    if store.remote and store.watched_layout().has_approvers and not sealing_keys().current:
        return (
            f"With `approvers` and a remote, only a controller that has {SIGNING_SECRET} works on "
            "remote runs. Set it, or use `sfg run --detach` and leave the run to one that has."
        )
    return None


def vouched_for(store: Store, runs: Iterable[RunRecord]) -> list[RunRecord]:
    """The records that may reach another run, a forge or a receiver of notifications."""
    if not (runs := list(runs)) or (keys := sealing_keys()).current is None:
        return runs

    def holds(run: RunRecord) -> bool:
        with contextlib.suppress(SfgError):
            if (tip := store.tip(run.id)) and keys.may_follow(store.objects.commit(tip).read_raw()):
                return store.record_at(run.id, tip) == run  # A fetch may have come in between.
        return False

    return list(filter(holds, runs))


def insist_on_seal(store: Store, stored: Stored) -> None:
    """Before a verb passes on what a run says. Without the secret, nothing can be known."""
    from sfg.gitstore.signing.audit import distrust

    if (keys := sealing_keys()).current and (why := distrust(store, stored, keys)):
        raise SfgError(f"{stored.state.run.id} cannot be built on. {why}")


class Doubts:
    """The runs that this controller will not go on with. Each tip is audited once."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[str, tuple[object, str | None]] = {}
        self.refused: dict[str, str] = {}
        """Why, by run. A run that is only left to a controller with the secret is not here."""

    def about(self, stored: Stored) -> str | None:
        from sfg.gitstore.signing.audit import distrust

        keys, run_id = sealing_keys(), stored.state.run.id
        seen, why = self._known.pop(run_id, (None, None))
        self.refused.pop(run_id, None)
        if seen != (stored.tip, keys):
            why = distrust(self._store, stored, keys)
        if why is not None:
            self._known[run_id] = (stored.tip, keys), why
            self.refused |= {run_id: why} if keys.current else {}
        return why
