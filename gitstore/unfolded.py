"""The request and decision files that no folded run has used, out of what may be many thousands."""

import contextlib
import hashlib
import re
from collections import Counter
from collections.abc import Sequence

import msgspec

from sfg.catalog import names
from sfg.catalog.layout import Layout
from sfg.gitstore.index import Index, request_key
from sfg.gitstore.repository import Repository

Blobs = dict[str, str]
"""By path."""
# How nearly every request is named, which is then known in one step.
_PLAIN_REQUEST = re.compile(rf".*/({names.SLUG.pattern})\.run\.yaml")


def request_name(path: str) -> str | None:
    if plain := _PLAIN_REQUEST.fullmatch(path):
        return plain[1]
    return names.slug(names.stem(path)) if names.kind_of(path) == "run" else None


class Unfolded:
    """The list is cached in a file, for as long as the request folders and indexes are the same."""

    def __init__(
        self, repo: Repository, commit: str, layout: Layout, indexes: Sequence[Index]
    ) -> None:
        self._file = repo.private_dir / "unfolded.json"
        folders = [repo.objects.entry(commit, folder) for folder in layout.runs]
        inputs = [layout.runs, layout.exclude, [f and f.id for f in folders]]
        inputs.append([index.tip for index in indexes])
        self._key = hashlib.sha256(ascii(inputs).encode()).hexdigest()
        recalled = self._recall()
        self._is_worth_noting = recalled is None and any(index.has_runs for index in indexes)
        self.blobs = _list(repo, commit, layout, indexes) if recalled is None else recalled

    def _recall(self) -> Blobs | None:
        with contextlib.suppress(OSError, ValueError):
            key, blobs = msgspec.json.decode(self._file.read_bytes(), type=tuple[str, Blobs])
            return blobs if key == self._key else None
        return None

    def note(self) -> None:
        """Write the cache. A reader that meets half of it only makes the list anew."""
        if self._is_worth_noting:
            self._is_worth_noting = False
            with contextlib.suppress(OSError, ValueError):
                self._file.write_bytes(msgspec.json.encode((self._key, self.blobs)))


def _list(repo: Repository, commit: str, layout: Layout, indexes: Sequence[Index]) -> Blobs:
    blobs = {
        path: blob
        for folder in layout.runs
        for path, blob in repo.objects.ids_under(commit, folder).items()
        if (path.endswith(".yaml") or names.is_yaml(path))
        and not (layout.exclude and layout.excludes(path))
    }
    settled = frozenset[str]().union(*(index.settled() for index in indexes))
    named = {path: request_name(path) for path in blobs}
    uses = Counter(named.values())

    def is_settled(path: str) -> bool:
        if (name := named[path]) is None:
            return blobs[path] in settled and names.kind_of(path) == "decision"
        # Of two files with one name, neither is ever settled.
        return uses[name] == 1 and request_key(name, blobs[path]) in settled

    return {path: blob for path, blob in blobs.items() if not is_settled(path)}
