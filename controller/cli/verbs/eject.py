"""`sfg eject`: copy a pack's files into the project."""

import os
from collections.abc import Sequence

from sfg.catalog import pack
from sfg.catalog.errors import SfgError
from sfg.catalog.text import count, printable, suggestion
from sfg.catalog.tree import resolve, within
from sfg.controller.cli.terminal import say, say_json
from sfg.controller.cli.verbs.init_pack import check_name
from sfg.gitstore.store import Store


def eject(store: Store, name: str, typed: Sequence[str], *, as_json: bool) -> None:
    check_name(name)
    root, folder = store.repo.needs_checkout(), f"{pack.FOLDER}/{name}"
    own = {
        path.removeprefix(f"{folder}/"): path for path in pack.built_in() if within(path, folder)
    }
    chosen: dict[str, None] = {}
    for part in typed or ["."]:
        wanted = (resolve(part) or part).removeprefix(f"{folder}/")
        if not (found := [path for short, path in own.items() if within(short, wanted)]):
            raise SfgError(f"{name} has no file `{part}`.{suggestion(wanted, own)}")
        chosen |= dict.fromkeys(found)
    kept = [path for path in chosen if os.path.lexists(root / path)]
    written = [path for path in chosen if path not in kept]
    for path in written:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(pack.built_in()[path].read_bytes())
    if as_json:
        say_json({"written": written, "kept": kept})
        return
    if written:
        what = written[0] if len(written) == 1 else f"{count(len(written), 'file')} in {folder}/"
        say(f"Wrote {what}", "Once committed, a copy counts in place of sfg's own.")
    say(*(printable(f"Kept your {path}") for path in kept))
