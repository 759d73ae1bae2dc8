"""What a person signs: a few readable lines that hold for one use only. Pure.

Signatures are stored, so these texts are a file format: `docs/approvals.md` shows them.
"""

import hashlib
import json
import unicodedata
from collections.abc import Mapping
from typing import Any

import msgspec

from sfg.gitstore.answers import UnprovenError
from sfg.gitstore.inbox_records import OrderEntry, RequestEntry
from sfg.gitstore.records import Answer, Gate

Claims = dict[str, str]
_LONGEST_VALUE = 300


def at_gate(run_id: str, first_commit: str, gate: Gate) -> Claims:
    return {
        "sfg": "decision",
        "run": run_id,
        "first commit": first_commit,
        "subject": gate.subject,
        "gate": gate.id,
        **{f"artifacts {attempt}": tree for attempt, tree in sorted(gate.artifacts.items())},
    }


def of_answer(answer: Answer) -> Claims:
    """By its meaning, so that `yes` in a file is signed like `approve`."""
    said = {
        "note" if answer.choice else "text": (answer.text or "").strip() or None,
        "amount": answer.amount,
        "commit": answer.commit,
        "parts": msgspec.to_builtins(answer.parts) or None,
    }
    return {"answer": answer.choice or "text", **_values(_composed(said))}


def _composed(value: Any) -> Any:
    """Editors differ in how they store an accent."""
    if isinstance(value, dict):
        return {key: _composed(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_composed(item) for item in value]
    return unicodedata.normalize("NFC", value) if isinstance(value, str) else value


def of_order(order: OrderEntry, first_commit: str) -> Claims:
    given = {
        "stage": order.stage,
        "failed clones": order.failed_clones or None,
        "upstream": msgspec.to_builtins(order.upstream),
        "handiwork": msgspec.to_builtins(order.handiwork),
        "nonce": order.nonce,
    }
    run = {"run": _value(order.run).strip('"'), "first commit": first_commit}
    return {"sfg": "order", **run, "verb": order.verb, **_values(given)}


def of_request(entry: RequestEntry) -> Claims:
    asked = {f"asks {_value(key)}": value for key, value in sorted(entry.request.items())}
    catalog = {"catalog commit": entry.catalog_commit}
    return {"sfg": "request", "run": _value(entry.run).strip('"'), **_values(catalog | asked)}


def _values(given: Mapping[str, Any]) -> Claims:
    return {key: _value(value) for key, value in given.items() if value is not None}


def _value(value: Any) -> str:
    """On one line, in which no text can pass for another value."""
    shown = json.dumps(value, ensure_ascii=False, sort_keys=True)
    is_plain = shown.isprintable() and unicodedata.is_normalized("NFC", shown)
    if len(shown) <= _LONGEST_VALUE and is_plain:
        return shown
    return f"sha256 {hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()}"


def as_text(claims: Claims) -> str:
    return "".join(f"{key}: {value}\n" for key, value in claims.items())


def claims_in(text: str) -> Claims:
    pairs = (line.partition(": ") for line in text.split("\n") if line)
    return {key: value for key, _, value in pairs}


def check_occasion(text: str, wanted: Claims) -> None:
    """Whether the text was signed for this run, code and gate, whatever it says about them."""
    signed = claims_in(text)

    def differs(start: str) -> bool:
        return any(signed.get(k) != wanted.get(k) for k in signed | wanted if k.startswith(start))

    if differs("sfg"):
        raise UnprovenError("altered", f"Its signature is not that of a {wanted['sfg']}.")
    if differs("run") or differs("first commit"):
        other = "an earlier run" if signed.get("run") == wanted["run"] else signed.get("run")
        raise UnprovenError("other_run", f"It was signed for {other}, and counts in no other run.")
    if differs("subject"):
        old, new = signed.get("subject", "")[:12], wanted.get("subject", "")[:12]
        raise UnprovenError("other_code", f"It was signed for the code {old}, and this is {new}.")
    if differs("gate"):
        raise UnprovenError("other_gate", f"It was signed for the gate {signed.get('gate')}.")
    if differs("artifacts"):
        raise UnprovenError("other_artifacts", "It was signed for other artifacts.")


def check(text: str, wanted: Claims) -> None:
    check_occasion(text, wanted)
    if text != as_text(wanted):
        raise UnprovenError("altered", "It does not say what was signed. Sign it again.")
