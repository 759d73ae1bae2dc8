"""What a repository's files say of its areas and its commands. Pure."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from posixpath import splitext
from typing import Any

import msgspec

from sfg.catalog.names import slug

Read = Callable[[str], str]

_FRONT = {".tsx", ".jsx", ".vue", ".svelte", ".astro", ".html", ".css", ".scss"}
_BACK = {".py", ".go", ".rs", ".rb", ".java", ".kt", ".cs", ".php", ".ex", ".c", ".cpp", ".swift"}
_CODE = _FRONT | _BACK | {".js", ".mjs", ".ts"}
_PLATFORM = ("infra", "infrastructure", "deploy", "terraform", "k8s", "helm", "charts", "ops")
_HOLD_AREAS = ("src", "apps", "packages", "services")
_SHARED = ("test", "tests", "spec", "e2e", "doc", "docs", "examples", "scripts", "vendor")
_TEST = re.compile(r"(?:^|/)test_[^/]*$|[._](?:test|spec)\.\w+$")
_MAKE_RULE = re.compile(r"(?m)^(\w[\w. -]*):(?!=).*(?:\n+\t.*)*")
_NODE = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "package-lock.json": "npm"}


class _Package(msgspec.Struct):
    scripts: dict[str, Any] = {}


def areas(paths: Sequence[str]) -> dict[str, dict[str, Any]]:
    """One for each role. The first also has whatever no other names, so every file has an owner."""
    folders = defaultdict(list)
    for path in (path for path in paths if not _TEST.search(path)):
        *above, _ = path.split("/")
        depth = 2 if above[1:] and above[0] in _HOLD_AREAS else 1
        if above and not above[0].startswith(".") and above[0] not in _SHARED:
            folders["/".join(above[:depth])].append(path)
    by_role = defaultdict(list)
    for folder, files in sorted(folders.items(), key=lambda pair: (-len(pair[1]), pair[0])):
        if (role := _role(folder, files)) and not re.search(r"[*?{\\]|^!", folder):
            by_role[role].append(folder)
    found: dict[str, dict[str, Any]] = {}
    for role in (role for role in ("backend", "frontend", "platform") if role in by_role):
        name = slug(by_role[role][0].rpartition("/")[2])
        is_apt = len(by_role[role]) == 1 and re.fullmatch(r"[a-z][\w-]{0,39}", name)
        own = [f"{folder}/" for folder in sorted(by_role[role])]
        is_free = name not in (*found, *_HOLD_AREAS, *by_role.keys() - {role})
        own += [] if found else ["."]
        found[name if is_apt and is_free else role] = {"paths": own, "role": role}
    if "backend" not in by_role and "frontend" not in by_role:
        return {"app": {"paths": ["."], "role": "platform" if by_role else "backend"}}
    return found


def _role(folder: str, files: Sequence[str]) -> str | None:
    endings = Counter(splitext(file)[1] for file in files)
    front, back = (sum(endings[ending] for ending in kind) for kind in (_FRONT, _BACK))
    if folder.rpartition("/")[2] in _PLATFORM or endings[".tf"]:
        return "platform"
    return "frontend" if front > back else "backend" if _CODE & endings.keys() else None


def commands(paths: Sequence[str], read: Read) -> dict[str, str]:
    """`test` and `lint`, where they can be told. A Makefile's target stands for all the rest."""
    found: dict[str, list[str]] = defaultdict(list)
    for kind, command in _commands(paths, read):
        found[kind].append(command)
    for target in re.findall(r"(?m)^(test|lint) *:(?!=)", read("Makefile")):
        found[target] = [f"make {target}"]
    return {kind: " && ".join(each) for kind, each in found.items()}


def _commands(paths: Sequence[str], read: Read) -> Iterator[tuple[str, str]]:
    for folder, manager in _node_projects(paths):
        scripts = _scripts(read(f"{folder}package.json"))
        for kind in ("test", "lint"):
            if kind in scripts and "no test specified" not in str(scripts[kind]):
                yield kind, _within(folder, f"{manager} run {kind}")
    python = "uv run " if "uv.lock" in paths else "poetry run " if "poetry.lock" in paths else ""
    if any(re.search(r"(^|/)(test_[^/]*|[^/]*_test)\.py$", path) for path in paths):
        yield "test", f"{python}pytest -q" if python else "python3 -m pytest -q"
    if "[tool.ruff" in read("pyproject.toml") or {"ruff.toml", ".ruff.toml"} & set(paths):
        yield "lint", f"{python}ruff check ."
    if "go.mod" in paths:
        yield from (("test", "go test ./..."), ("lint", "go vet ./..."))
    if "Cargo.toml" in paths:
        yield "test", "cargo test"


def _scripts(package: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(package, type=_Package).scripts
    except msgspec.MsgspecError:
        return {}


def called_by(command: str, path: str, text: str) -> list[str]:
    """The scripts or make rules in that file which the command names."""
    words, name = set(re.findall(r"[\w:.-]+", command)), path.rpartition("/")[2]
    if name == "package.json" and words & set(_NODE.values()):
        return [f"{key}: {script}" for key, script in _scripts(text).items() if key in words]
    if name.lower() in ("makefile", "gnumakefile") and "make" in words:
        rules = _MAKE_RULE.finditer("\n".join(text.splitlines()))
        return [rule[0] for rule in rules if words.intersection(rule[1].split())]
    return []


def is_code(path: str) -> bool:
    return splitext(path)[1] in _CODE


def setup(paths: Sequence[str]) -> dict[str, Any]:
    """The manifest's `worktree`, for a project whose tools a fresh worktree lacks."""
    steps = {
        f"{folder}{lock}": _within(folder, "npm ci" if manager == "npm" else f"{manager} install")
        for folder, manager in _node_projects(paths)
        for lock in _NODE
        if f"{folder}{lock}" in paths and _NODE[lock] == manager
    }
    for lock, command in (("uv.lock", "uv sync"), ("poetry.lock", "poetry install")):
        steps |= {lock: command} if lock in paths else {}
    return {"setup": " && ".join(steps.values()), "setup_when": list(steps)} if steps else {}


def _node_projects(paths: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The root's, or else those one folder down, each with its package manager."""
    found = (re.fullmatch(r"(\w[\w.-]*/)?package\.json", path) for path in paths)
    folders = [match[1] or "" for match in found if match]
    for folder in [""] if "" in folders else folders:
        yield folder, next((tool for lock, tool in _NODE.items() if folder + lock in paths), "npm")


def _within(folder: str, command: str) -> str:
    return f"(cd {folder[:-1]} && {command})" if folder else command
