"""File names, and the run ids that come from them."""

import hashlib
import re
import unicodedata

SIGNING_SECRET, RETIRED_SECRETS = "SFG_SIGNING_SECRET", "SFG_RETIRED_SECRETS"
MANIFESTS = ("sfg.yaml", "sfg.yml", "stageflow.yaml", "stageflow.yml")
DATASETS = (".jsonl", ".ndjson", ".json", ".csv", ".tsv")
SLUG = re.compile(r"[a-z0-9_][a-z0-9_-]{0,79}")
RUN_ID = re.compile(SLUG.pattern + r"(\.[0-9]{1,9})?")

_KINDS = "pipeline|stage|task|run|decision|trigger|agent|eval|function"
_NAME = re.compile(rf"(.*)\.({_KINDS})\.ya?ml", re.IGNORECASE | re.DOTALL)
_YAML = re.compile(r"\.ya?ml$", re.IGNORECASE)


def kind_of(path: str) -> str | None:
    """`pipeline` for `a/b.pipeline.yaml`, and so on."""
    match = _NAME.fullmatch(path)
    return match[2].lower() if match else None


def is_yaml(path: str) -> bool:
    return _YAML.search(path) is not None


def is_dataset(path: str) -> bool:
    return path.lower().endswith(DATASETS)


def is_spreadsheet(path: str) -> bool:
    return path.lower().endswith((".csv", ".tsv"))


def stem(path: str) -> str:
    """`b` for `a/b.pipeline.yaml` and for `a/b.yml`."""
    name = re.split(r"[/\\]", path)[-1]
    match = _NAME.fullmatch(name)
    return match[1] if match else _YAML.sub("", name)


def slug(name: str) -> str:
    """An id for any name: `Fix Café login` gives `fix-cafe-login`.

    Where letters are lost, a hash of the name takes their place, so that two names in another
    script do not become one id.
    """
    if SLUG.fullmatch(name):
        return name
    decomposed = unicodedata.normalize("NFKD", name.casefold())
    letters = "".join(char for char in decomposed if not unicodedata.combining(char))
    kept = re.sub(r"[^a-z0-9_]+", "-", letters).strip("-")
    lost = any(char.isalnum() and not char.isascii() for char in letters)
    if SLUG.fullmatch(kept) and not lost:
        return kept
    digest = hashlib.sha256(decomposed.encode(errors="surrogateescape")).hexdigest()[:8]
    return f"{kept[:60].rstrip('-') or 'run'}-{digest}"


def run_id(name: str, generation: int) -> str:
    return name if generation == 1 else f"{name}.{generation}"
