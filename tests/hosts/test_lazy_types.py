import subprocess
import sys

import pytest

CHECK = """
import importlib, sys
from types import SimpleNamespace
from sfg.controller.hosts.clients import models

api, library = sys.argv[1:]
endpoint = SimpleNamespace(api=api, model="m", base_url="http://127.0.0.1", key="k", socket=None)
models.connect(endpoint)
types = importlib.import_module(f"{library}.types")
before = len(sys.modules)
assert all(getattr(types, name) is not None for name in types.__all__)
assert len(sys.modules) > before, "all had been imported"
assert types.model.Model is types.Model
assert not hasattr(types, "Unheard")
"""


@pytest.mark.slow
@pytest.mark.parametrize(("api", "library"), [("openai-chat", "openai"), ("anthropic",) * 2])
def test_a_providers_types_are_all_there_but_imported_when_used(api, library):
    done = subprocess.run([sys.executable, "-c", CHECK, api, library], env={}, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
