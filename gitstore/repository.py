"""Finding the repository, and asking it about its commits and branches."""

import contextlib
import os
import re
from pathlib import Path

import pygit2

from sfg.catalog.errors import SfgError
from sfg.catalog.text import one_line
from sfg.gitstore.files import still_there
from sfg.gitstore.git import Git
from sfg.gitstore.objects import Identity, Objects, with_config


class Repository:
    def __init__(self, start: Path, *, offline: bool = False) -> None:
        """The repository that holds `start`, which may be a subfolder or a linked worktree.

        `offline` keeps git from fetching what a partial clone lacks, which would be a write.
        """
        if not start.is_dir():
            raise SfgError(f"There is no folder {start}.")
        try:
            ceiling = os.environ.get("GIT_CEILING_DIRECTORIES", "")
            if (found := pygit2.discover_repository(str(start), False, ceiling)) is None:
                raise SfgError(f"{start} is not in a git repository. Run `git init`, or use -C.")
            self.git_dir = Path(found).resolve()
            self.objects = Objects(self.git_dir)
        except (pygit2.GitError, KeyError, ValueError, OSError) as error:
            raise SfgError(_why_unopenable(str(error))) from None
        self._backend = self.objects.backend
        pointer = self.git_dir / "commondir"
        shared = pointer.read_text().removesuffix("\n") if pointer.exists() else "."
        self.common_dir = (self.git_dir / shared).resolve()
        self.checkout = Path(self._backend.workdir).resolve() if self._backend.workdir else None
        """The user's working tree. None in a bare repository."""
        env = {"GIT_DIR": str(self.git_dir)} | ({"GIT_ALLOW_PROTOCOL": ""} if offline else {})
        self.git = Git(self.checkout or self.git_dir, env)

    @property
    def private_dir(self) -> Path:
        """Where sfg keeps its lock files. Nothing in it is state."""
        return self.common_dir / "sfg"

    @property
    def is_shallow(self) -> bool:
        return (self.common_dir / "shallow").exists()

    def needs_checkout(self) -> Path:
        if self.checkout is None:
            raise SfgError("This needs a working tree, and the repository is bare.")
        return self.checkout

    def head(self) -> str:
        if (commit := self.ref("HEAD")) is None:
            raise SfgError("The repository has no commits yet. Commit your files first.")
        return commit

    def current_branch(self) -> str | None:
        target = self._backend.references["HEAD"].target
        return target.removeprefix("refs/heads/") if isinstance(target, str) else None

    def ref(self, name: str) -> str | None:
        try:
            return str(self._backend.references[name].resolve().target)
        except (KeyError, ValueError):
            return None
        except pygit2.GitError as error:
            raise SfgError(f"The ref {name} cannot be read: {error}.") from None

    def refs(self, prefix: str) -> dict[str, str]:
        """The refs under a prefix, by the rest of their names."""
        if not self._may_have_refs(prefix):
            return {}
        lines = self.git.text("for-each-ref", "--format=%(objectname) %(refname)", prefix)
        pairs = (line.split(" ", 1) for line in lines.splitlines())
        return {name.removeprefix(prefix): target for target, name in pairs}

    def _may_have_refs(self, prefix: str) -> bool:
        """Inboxes are mostly empty, and this saves starting git.

        Loose refs first: git packs a ref before it deletes the file.
        """
        if not prefix.endswith("/") or any(f for _, _, f in os.walk(self.common_dir / prefix)):
            return True
        packed = self.common_dir / "packed-refs"
        return packed.exists() and os.fsencode(prefix) in packed.read_bytes()

    def empty_refs(self, prefix: str) -> list[str]:
        """Git passes over these in a listing, and refuses to move them."""
        found = []
        for file in still_there(self.common_dir / prefix, "**/*"):
            with contextlib.suppress(FileNotFoundError):
                if not file.stat().st_size and file.is_file() and file.suffix != ".lock":
                    found.append(file.relative_to(self.common_dir / prefix).as_posix())
        return found

    def branch_tip(self, name: str) -> str | None:
        """The branch's commit. A fresh clone knows most branches only as origin's."""
        return self.ref(f"refs/heads/{name}") or self.ref(f"refs/remotes/origin/{name}")

    def contains(self, tip: str | None, commit: str | None) -> bool:
        """Whether the commit is the tip or among its ancestors, as far as this clone can tell."""
        if tip is None or commit is None or tip == commit:
            return commit in (None, tip)
        return self.git.call("merge-base", "--is-ancestor", commit, tip, ok=(0, 1, 128))[0] == 0

    def resolve(self, revision: str) -> str | None:
        try:
            return str(self._backend.revparse_single(revision).peel(pygit2.Commit).id)
        except (KeyError, ValueError, pygit2.GitError):
            return self.branch_tip(revision)

    def user(self) -> Identity:
        """Who git thinks is here. A machine with no identity gives the login name."""
        ident = self.git.text("var", "GIT_AUTHOR_IDENT", ok=(0, 128))
        if match := re.match(r"(.+) <(.*)> \d", ident):
            return Identity(match[1], match[2])
        import getpass

        try:
            login = getpass.getuser()
        except (KeyError, OSError):
            login = "unknown"
        return Identity(login, f"{login}@localhost")

    def last_change(self, commit: str, path: str) -> tuple[str, str] | None:
        """The commit that last changed a file, and its author. None if history is cut short."""
        pretty = ("--no-show-signature", "--no-follow", "--format=%H%x00%P%x00%an <%ae>")
        found = self.git.text("log", "-1", *pretty, commit, "--", f":(literal,top){path}")
        if not found:
            return None
        changed, known_parents, author = found.split("\0")
        if self.objects.parents(changed) and not known_parents:
            return None
        return changed, one_line(author)

    def filters(self) -> dict[str, str]:
        """The commands of the user's clean and smudge filters, by their settings' keys."""
        is_command = re.compile(r"filter\..+\.(clean|smudge|process)").fullmatch
        settings = with_config(lambda: {s.name: s.value for s in self._backend.config})
        return {name: value for name, value in settings.items() if is_command(name) and value}

    def remote_names(self) -> list[str]:
        return with_config(lambda: [name for name in self._backend.remotes.names() if name])

    def default_branch(self, remote: str) -> str | None:
        """The remote's HEAD, as it was when this clone was made."""
        head = self._backend.references.get(f"refs/remotes/{remote}/HEAD")
        target = head.target if head else None
        return target.removeprefix(f"refs/remotes/{remote}/") if isinstance(target, str) else None

    def remote_url(self, name: str) -> str | None:
        return with_config(lambda: {r.name: r.url for r in self._backend.remotes}).get(name)

    def remote_urls(self) -> list[str]:
        return with_config(lambda: [remote.url for remote in self._backend.remotes if remote.url])


def _why_unopenable(error: str) -> str:
    if "sha256" in error:
        return "This repository uses SHA-256 object ids, which sfg cannot read. Use a SHA-1 one."
    if "refstorage" in error.lower() or "reftable" in error:
        return (
            "This repository keeps its refs in a reftable, which sfg cannot read. "
            "Convert it with `git refs migrate --ref-format=files`."
        )
    if "not owned" in error:
        return f"Another user owns this repository. Add it to git's `safe.directory`. ({error})"
    return f"This repository cannot be opened: {one_line(error)}."
