"""Signing what a person has typed, with their own key.

It is here, where neither an agent's tools nor `sfg mcp` can import it.
"""

import contextlib
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from sfg.catalog.approvers import signers_in
from sfg.catalog.errors import SfgError
from sfg.controller.agents.settings import is_in_a_stage
from sfg.gitstore import decisions
from sfg.gitstore.inbox_records import DecisionEntry, OrderEntry, RequestEntry
from sfg.gitstore.records import Home
from sfg.gitstore.signing import approvers, signatures, statements
from sfg.gitstore.signing.approvers import Roster
from sfg.gitstore.store import Store

Entry = TypeVar("Entry", bound=RequestEntry | OrderEntry | DecisionEntry)


class NoKeyError(SfgError):
    pass


def as_needed(store: Store, entry: Entry, home: Home | None, key: Path | None) -> Entry:
    """Signed if it would not count otherwise, or if a key was named."""
    if entry.signature or not (key or approvers.must_be_signed(store, entry, home)):
        return entry
    return signed(store, entry, key)


def signed(store: Store, entry: Entry, key: Path | None) -> Entry:
    if is_in_a_stage():
        raise NoKeyError("This needs a person's signature, which no stage or agent can give.")
    if (roster := approvers.roster(store, entry.run)) is None:
        raise NoKeyError("The watched branch has no `approvers`, so no signature can be checked.")
    if isinstance(entry, OrderEntry):
        entry = replace(entry, nonce=os.urandom(8).hex())
    if isinstance(entry, DecisionEntry):
        claims = decisions.claims_of(store, store.load(entry.run), entry)
    else:
        claims = approvers.claims_of(store, entry)[0]
    chosen = key.expanduser() if key else _own_key(store, roster)
    return replace(entry, signature=signatures.sign(statements.as_text(claims), chosen))


def _own_key(store: Store, roster: Roster) -> Path | str:
    if roster.path is None:
        raise NoKeyError("`approvers` lists no keys. Answer in a comment, or add `signers` to it.")
    signers, found = signers_in(roster.signers), list(_keys(store))
    for key, public in found:
        kind, _, rest = public.partition(" ")
        # A private key with no public half beside it can only be tried.
        if not rest or any(
            signer.is_authority if "-cert-" in kind else rest.split()[0] in signer.line.split()
            for signer in signers
        ):
            return key
    own = " ".join(found[0][1].split()[:2]) if found else "ssh-ed25519 AAAA…"
    raise NoKeyError(
        f"This needs a signature, and {roster.path} on the watched branch lists no key that is in "
        "`user.signingKey`, your ssh-agent or ~/.ssh. Name one with --key, or have this line added:"
        f"\n  {store.repo.user().email} {own}"
    )


def _keys(store: Store) -> Iterator[tuple[Path | str, str]]:
    """What `ssh-keygen` can sign with, each with its public key."""
    git = store.repo.git
    if git.text("config", "gpg.format", ok=(0, 1)) == "ssh":
        named = git.text("config", "--type=path", "user.signingKey", ok=(0, 1))
        if named.startswith(("key::", "ssh-")):
            yield (public := named.removeprefix("key::")), public
        elif named:
            file = (store.repo.checkout or Path.cwd()) / named
            yield file, _public_half(Path(f"{str(file).removesuffix('.pub')}.pub"))
    with contextlib.suppress(OSError):
        held = subprocess.run(["ssh-add", "-L"], capture_output=True, cwd="/", check=False)
        for line in held.stdout.decode(errors="replace").splitlines() * (held.returncode == 0):
            yield line, line
    for file in sorted(Path.home().glob(".ssh/*.pub")):
        if file.with_suffix("").exists() and (public := _public_half(file)):
            yield file.with_suffix(""), public


def _public_half(file: Path) -> str:
    try:
        return file.read_text("utf-8", errors="replace").strip()
    except OSError:
        return ""
