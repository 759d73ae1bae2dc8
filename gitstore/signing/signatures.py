"""SSH signatures, made and checked by `ssh-keygen`. A signed text has its signature below it."""

import os
import subprocess
import tempfile
import unicodedata
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

from sfg.catalog.errors import SfgError

NAMESPACE = "sfg"
_BEGIN = "-----BEGIN SSH SIGNATURE-----"


class NoKeygenError(SfgError):
    def __init__(self) -> None:
        super().__init__("Signatures need `ssh-keygen`. Install OpenSSH's client, 8.7 or later.")


def sign(text: str, key: Path | str) -> str:
    """`key` is a key's file, or a public key whose other half an agent holds.

    The terminal is left to `ssh-keygen`, which may ask for a passphrase or a touch.
    """
    with tempfile.TemporaryDirectory(prefix="sfg-") as scratch:
        (statement := Path(scratch, "statement")).write_bytes(text.encode())
        if isinstance(file := key, str):
            (file := Path(scratch, "key.pub")).write_bytes(f"{key}\n".encode())
        command = ["ssh-keygen", "-q", "-Y", "sign", "-n", NAMESPACE, "-f", str(file.absolute())]
        try:
            done = subprocess.run([*command, statement], cwd=scratch, check=False)
        except FileNotFoundError:
            raise NoKeygenError from None
        if done.returncode:
            raise SfgError(f"Cannot sign with {key}. Name a private key, or `ssh-add` it first.")
        return text + statement.with_suffix(".sig").read_text()


def split(signed: str) -> tuple[str, str]:
    """The text and its signature, whatever an editor has done to accents and line ends."""
    signed = unicodedata.normalize("NFC", signed)
    lines = [line.strip(" \t\r") for line in signed.strip().split("\n")]
    start = lines.index(_BEGIN) if _BEGIN in lines else 0
    return "".join(f"{line}\n" for line in lines[:start]), "\n".join([*lines[start:], ""])


def key_behind(signed: str) -> str | None:
    """The fingerprint of the key that signed. None if the signature does not fit its text."""
    said = _keygen(signed, "", "check-novalidate", "-n", NAMESPACE)
    return said.split()[-1] if said else None


def signed_by(signed: str, signers: str, at: datetime) -> str | None:
    """The name under which an allowed-signers file accepts the signature at that time."""
    options = ("-f", "signers", f"-Overify-time={at.astimezone(UTC):%Y%m%d%H%M}")
    for name in (_keygen(signed, signers, "find-principals", *options) or "").splitlines():
        if _keygen(signed, signers, "verify", "-n", NAMESPACE, "-I", name, *options) is not None:
            return name
    return None


@lru_cache(512)  # A file that is refused is looked at again in every pass.
def _keygen(signed: str, signers: str, verb: str, *options: str) -> str | None:
    text, signature = (part.encode(errors="replace") for part in split(signed))
    with tempfile.TemporaryDirectory(prefix="sfg-") as scratch:
        Path(scratch, "signature").write_bytes(signature)
        Path(scratch, "signers").write_bytes(signers.encode(errors="replace"))
        try:
            done = subprocess.run(
                ["ssh-keygen", "-Y", verb, "-s", "signature", *options],
                input=text,
                capture_output=True,
                cwd=scratch,
                env=os.environ | {"TZ": "UTC"},  # So that every clone reads a key's dates alike.
                check=False,
            )
        except FileNotFoundError:
            raise NoKeygenError from None
    return None if done.returncode else done.stdout.decode(errors="replace")
