"""The seal: an HMAC in the last line of a state commit, over all that comes before it.

A commit names its tree and its parents by hash, so one seal covers the run's files, its code, its
decisions and its past.
"""

import hmac
import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from sfg.catalog.names import RETIRED_SECRETS, SIGNING_SECRET

Seal = Literal["sealed", "unsealed", "broken", "unknown_key"]
_TRAILER = re.compile(rb"\nSfg-Seal: (\w+) (\w+)\n\Z")


class Keys(NamedTuple):
    current: str | None = None
    retired: tuple[str, ...] = ()
    """They still prove what they sealed, and seal nothing more."""

    @classmethod
    def of(cls, variables: Mapping[str, str]) -> "Keys":
        current = variables.get(SIGNING_SECRET, "").strip() or None
        lines = variables.get(RETIRED_SECRETS, "").splitlines()
        return cls(current, tuple(filter(None, map(str.strip, lines))))

    @property
    def secrets(self) -> list[str]:
        return [secret for secret in (self.current, *self.retired) if secret]

    @property
    def ids(self) -> list[str]:
        return [key_id(secret) for secret in self.secrets]

    def __repr__(self) -> str:
        return f"Keys{self.ids}"

    def sealed(self, commit: bytes) -> bytes:
        """The commit's content with the trailer, or as it is if there is no secret."""
        if self.current is None:
            return commit
        return (
            commit + f"\nSfg-Seal: {key_id(self.current)} {_mac(self.current, commit)}\n".encode()
        )

    def check(self, commit: bytes) -> Seal:
        if (found := _TRAILER.search(commit)) is None:
            return "unsealed"
        secrets = {key_id(secret): secret for secret in self.secrets}
        if (secret := secrets.get(found[1].decode())) is None:
            return "unknown_key"
        expected = _mac(secret, commit[: found.start()]).encode()
        return "sealed" if hmac.compare_digest(expected, found[2]) else "broken"

    def for_job(self, ref: str, commit: str) -> "Keys":
        """What a worker seals that job's outcome with. It is good for nothing else."""
        derived = [_mac(secret, f"job {ref} {commit}".encode()) for secret in self.secrets]
        return Keys(derived[0], tuple(derived[1:])) if self.current else NO_KEYS

    def may_follow(self, commit: bytes) -> bool:
        """With a secret, only a sealed commit is built on. Without one, only an unsealed one."""
        return self.check(commit) == ("sealed" if self.current else "unsealed")


NO_KEYS = Keys()


def key_id(secret: str) -> str:
    return _mac(secret, b"key id")[:8]


def sealing_key_id(commit: bytes) -> str | None:
    return found[1].decode() if (found := _TRAILER.search(commit)) else None


def _mac(secret: str, content: bytes) -> str:
    return hmac.new(secret.encode(errors="surrogateescape"), content, "sha256").hexdigest()
