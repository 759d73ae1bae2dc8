"""A project's stored records, one of which is spoiled at a time."""

import json
import re
from datetime import UTC, datetime
from typing import NamedTuple

from hypothesis import strategies as st
from starlette.testclient import TestClient
from typer.testing import CliRunner

from sfg.catalog.errors import SfgError
from sfg.controller.cli.main import WaitingError, app
from sfg.controller.engine.machine.personal import THIS_MACHINE
from sfg.gitstore.repository import Repository
from sfg.gitstore.store import Store
from sfg.web.app import create_app
from sfg.web.reader import Reader
from sfg.web.visit import Site
from support.mutation import as_json

_ALWAYS_KEPT = "/(meta|archive|logs|evals)/"


def fields_in(module):
    kinds = vars(module).values()
    return sorted({key for kind in kinds for key in getattr(kind, "__struct_fields__", ())})


class Spoiled(NamedTuple):
    ref: str
    path: str
    content: bytes

    @property
    def kind(self):
        return self.ref.split("/")[2]

    @property
    def name(self):
        return self.ref.split("/")[-1]


class State:
    def __init__(self, project, keys):
        self._keys, self._repo = keys, Repository(project.path)
        self._objects = objects = self._repo.objects
        self._tips = {f"refs/sfg/{n}": tip for n, tip in self._repo.refs("refs/sfg/").items()}
        self._records = {
            (ref, path): json.loads(objects.read(entry.id))
            for ref, tip in self._tips.items()
            for path, entry in objects.walk(tip)
            if path.endswith(".json") and not re.search("/(archive|logs)/", ref)
        }
        site = Site(Reader(project.path, THIS_MACHINE, lambda *_: None))
        self.dashboard = TestClient(create_app(site), "http://localhost")

    def changes(self, apart_from="^$"):
        """Each kind of record as often as any other."""
        kinds = {}
        for ref, path in sorted(self._records):
            if not re.search(apart_from, ref):
                kinds.setdefault(re.sub(r"\d", "", path), []).append((ref, path))

        def versions(place):
            contents = as_json(self._records[place], self._keys)
            return contents.map(lambda content: Spoiled(*place, content))

        return st.one_of(*map(st.sampled_from, kinds.values())).flatmap(versions)

    def edited(self, ref, path, old, new):
        text = json.dumps(self._records[ref := f"refs/sfg/{ref}", path])
        assert re.search(old, text)
        return Spoiled(ref, path, re.sub(old, new, text, count=1).encode())

    def spoil(self, change):
        """Of the runs, only the one that is spoiled is left, so that a pass has little to do."""
        tip, git = self._tips[change.ref], self._repo.common_dir
        tree = self._objects.write_tree({change.path: change.content}, tip)
        wanted = {ref: t for ref, t in self._tips.items() if re.search(_ALWAYS_KEPT, ref)}
        wanted[change.ref] = self._objects.write_commit(tree, [tip], "Spoil", datetime.now(UTC))
        if change.kind == "inbox":
            wanted |= {"refs/sfg/runs/answered": self._tips["refs/sfg/runs/answered"]}
        # As files, since starting git would take longer than all the rest.
        (git / "packed-refs").unlink(missing_ok=True)
        for file in (*git.glob("refs/sfg/**/*"), *git.glob("refs/heads/sfg/*")):
            if file.is_file():
                file.unlink()
        for ref, commit in wanted.items():
            (git / ref).parent.mkdir(parents=True, exist_ok=True)
            (git / ref).write_text(f"{commit}\n")
        return Store(self._repo)


def sfg(*args):
    """In this process. What the command line would not explain is raised."""
    result = CliRunner().invoke(app, args)
    if not isinstance(result.exception, SfgError | WaitingError | SystemExit | None):
        raise result.exception
    return f"{result.output}{result.exception}"
