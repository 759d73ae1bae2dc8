"""Globs as models write them: with `{a,b}` and a leading `./`, which git and fnmatch lack."""

import fnmatch
import math
import re
from collections.abc import Sequence
from itertools import product

from sfg.controller.tools.tool import ToolError

_MOST_FORMS = 64


def plain(pattern: str) -> list[str]:
    """The globs that it stands for, each of which matches at any depth."""
    return _expanded(f"**/{pattern.removeprefix('./').removeprefix('**/')}")


def matching(paths: Sequence[str], pattern: str) -> set[str]:
    # To fnmatch, `**/` is at least one folder.
    forms = (form for glob in plain(pattern) for form in _expanded(glob.replace("**/", "{,*/}")))
    return {path for form in forms for path in fnmatch.filter(paths, form)}


def _expanded(pattern: str) -> list[str]:
    parts = re.split(r"\{([^{},]*,[^{}]*)\}", pattern)
    choices = [part.split(",") if number % 2 else [part] for number, part in enumerate(parts)]
    if math.prod(map(len, choices)) > _MOST_FORMS:
        raise ToolError("That glob has too many alternatives. Give a simpler one.")
    return ["".join(chosen) for chosen in product(*choices)]
