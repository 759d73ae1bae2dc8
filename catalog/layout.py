"""Where a project keeps its requests and its state.

`sfg status` needs just these settings, and loading the whole manifest would import pydantic and
double its time. The full check of the same keys is in `manifest`.
"""

import re
from typing import NamedTuple

from sfg.catalog.findings import Report
from sfg.catalog.names import MANIFESTS
from sfg.catalog.tree import FileTree, is_present, resolve, within

RUNS = ("runs",)
REF_PREFIX = "refs/sfg/"
REF_PREFIX_PATTERN = r"refs/(?!(heads|tags|remotes)/?$)[\w-]+(/[\w-]+)*/?"
REMOTE_PATTERN = r"(?a)\w[\w-]{0,63}(\.(?!lock$)[\w-]{1,63})?"


class Layout(NamedTuple):
    runs: tuple[str, ...] = RUNS
    exclude: tuple[str, ...] = ()
    branch: str | None = None
    ref_prefix: str = REF_PREFIX
    remote: str | None = None
    inbox: str = "open"
    has_approvers: bool = False
    pushes_logs: bool = True

    def holds_requests(self, path: str) -> bool:
        return any(within(path, folder) for folder in self.runs) and not self.excludes(path)

    def excludes(self, path: str) -> bool:
        return any(within(path, folder) for folder in self.exclude)


def manifests_in(tree: FileTree) -> list[str]:
    """The manifests that are present; the first one counts."""
    return [path for path in MANIFESTS if is_present(tree, path)]


def read_layout(tree: FileTree) -> Layout | None:
    """None if the manifest is not YAML at all. An absent or malformed setting has its default."""
    if not (found := manifests_in(tree)):
        return Layout()
    from sfg.catalog.document import load

    if (manifest := load(tree, found[0], Report(), "catalog.manifest_load_error")) is None:
        return None

    def texts(*steps: str) -> list[str]:
        parent = manifest.at(*steps[:-1])
        if (node := parent.child(steps[-1])) is None:
            return []
        return [item.spelling for item in node.items or [node] if item.spelling]

    def folders(key: str) -> tuple[str, ...]:
        return tuple(filter(None, map(resolve, texts("catalog", key))))

    prefixes = [text for text in texts("ref_prefix") if re.fullmatch(REF_PREFIX_PATTERN, text)]
    inbox, approvers = " ".join(texts("inbox")) or "open", manifest.child("approvers")
    return Layout(
        runs=folders("runs") or RUNS,
        exclude=folders("exclude"),
        branch=next(iter(texts("branch")), None),
        ref_prefix=prefixes[0].rstrip("/") + "/" if prefixes else REF_PREFIX,
        remote=next((t for t in texts("remote") if re.fullmatch(REMOTE_PATTERN, t)), None),
        # A typo in any of these must not open what it was meant to close.
        inbox=inbox if inbox in ("open", "signed") else "off",
        has_approvers=approvers is not None and approvers.data() is not None,
        pushes_logs=all(text.lower() in ("true", "yes", "on") for text in texts("sync", "logs")),
    )
