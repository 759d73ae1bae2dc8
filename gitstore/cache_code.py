"""What the stage cache does with code. It all works on commits, and needs no worktree."""

import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from sfg.catalog.errors import SfgError
from sfg.catalog.tree import resolve
from sfg.catalog.writes import allows
from sfg.gitstore import code, leaks
from sfg.gitstore.objects import SUBMODULE
from sfg.gitstore.redaction import Redactor
from sfg.gitstore.repository import Repository


class Commits:
    def __init__(self, repo: Repository) -> None:
        self._repo, self.objects = repo, repo.objects

    def files(self, commit: str, patterns: Sequence[str] = ()) -> dict[str, str]:
        """By path, the mode and id of each file at or under those patterns. By default, of all."""
        globs = [f":(glob){p}{below}" for p in patterns for below in ("", "/**")]
        trees = self.objects.write_tree({}), self.objects.tree_id(commit)
        fields = self._repo.git.fields("diff-tree", "-r", "-z", *trees, "--", *globs)
        return dict(zip(fields[1::2], fields[::2], strict=True))

    def changed(self, old: str, new: str) -> list[str]:
        return code.changed_paths(self._repo, *map(self.objects.tree_id, (old, new)))

    def transplanted(self, old: str, new: str, onto: str) -> str | None:
        """The tree of `onto` with the change from `old` to `new`. None if they conflict."""
        before, after, target = map(self.objects.tree_id, (old, new, onto))
        if before in (after, target):
            return target if before == after else after
        # Before 2.40, git cannot be told a merge's base, so the trees get a history of their own.
        now, write = datetime.now(UTC), self.objects.write_commit
        root = write(before, [], "Base", now)
        sides = [write(tree, [root], "Side", now) for tree in (target, after)]
        merged = code.merge(self._repo, sides, "Merge")
        return None if merged.conflicts else self.objects.tree_id(merged.commit)

    def adds_a_secret(
        self, old: str, new: str, redactor: Redactor, unscanned: Sequence[str]
    ) -> bool:
        """The scan that a snapshot gets."""
        found = ((path, self.objects.entry(new, path)) for path in self.changed(old, new))
        files = {path: entry for path, entry in found if entry and entry.mode != SUBMODULE}
        if not files:
            return False
        with tempfile.TemporaryDirectory(prefix="sfg-") as folder:
            root = Path(folder)
            for path, entry in files.items():
                if resolve(path) is None:
                    raise SfgError(f"Its file {path} would land outside the project.")
                (root / path).parent.mkdir(parents=True, exist_ok=True)
                (root / path).write_bytes(self.objects.read(entry.id))
            scanned = [path for path in files if not allows(unscanned, path)]
            return bool(
                leaks.known_in(root, files, redactor, self.objects, old)
                or leaks.shaped_like_keys(root, scanned, self._repo.git, old)
            )
