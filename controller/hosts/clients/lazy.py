"""Importing a provider's types only as they are used.

OpenAI's and Anthropic's libraries have a generated module for each type of their whole API, and
import them all. That is much of the time that an agent takes to start, and sfg needs few of them.
"""

import ast
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec
from types import ModuleType

_GENERATED = ("openai.types.", "anthropic.types.")


def defer_types() -> None:
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not f"{name}.".startswith(_GENERATED):
            return None
        spec = PathFinder.find_spec(name, path, target)
        if spec and spec.submodule_search_locations and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        """A package that does more than pass on its modules' names is imported as usual."""
        sources: dict[str, tuple[str, str]] = {}
        for statement in ast.parse(self.get_data(self.path)).body:
            match statement:
                case ast.ImportFrom(module="__future__"):
                    pass
                case ast.ImportFrom(str(source), names, level) if level and names[0].name != "*":
                    sources |= {n.asname or n.name: ("." * level + source, n.name) for n in names}
                case _:
                    return super().exec_module(module)

        def fetch(name: str) -> object:
            if name in sources:
                source, own_name = sources[name]
                found = vars(module)[name] = getattr(import_module(source, self.name), own_name)
                return found
            if find_spec(f".{name}", self.name):
                return import_module(f".{name}", self.name)
            raise AttributeError(f"module {self.name!r} has no attribute {name!r}")

        vars(module).update(__getattr__=fetch, __all__=list(sources))
        return None
