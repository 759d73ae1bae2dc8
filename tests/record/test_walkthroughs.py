"""Each page's walk-through is typed into a shell, and must print what the page shows."""

import re
import subprocess

import pytest

from support.project import ROOT

SECTION = re.compile(r"(?ms)^## Walk-through\n((?:```.*?^```|.)*?)(?=^## |\Z)")
PAGES = [page for page in sorted((ROOT / "docs").glob("*.md")) if SECTION.search(page.read_text())]
END = "-- ended with"


def steps(text):
    """Each command with the lines that it must print. A file is written by a command too."""
    for language, block in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", text):
        if language == "yaml" and (named := re.match(r"# (\S+\.ya?ml)\b", block)):
            yield f"mkdir -p $(dirname {named[1]}); cat > {named[1]} <<'EOF'\n{block}EOF", []
        elif language == "console":
            for step in re.split(r"(?m)^\$ ", block)[1:]:
                command, *shown = step.splitlines()
                yield command, [line for line in shown if line.strip(" …")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_walk_through_does_what_it_shows(project, page):
    project.commit()
    typed = list(steps(SECTION.search(page.read_text())[1]))
    script = "".join(f"{command}\necho {END} $?\n" for command, _ in typed)
    output = subprocess.run(
        ["sh", "-c", script],
        cwd=project.path,
        env=project.env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ).stdout
    results = re.findall(rf"(?s)(.*?){END} (\d+)\n", output)
    assert len(results) == len(typed) > 0, output
    for (command, shown), (printed, code) in zip(typed, results, strict=True):
        expected = re.search(r"# exits with (\d)$", command)
        assert code == (expected[1] if expected else "0"), f"$ {command}\n{printed}"
        pieces = (" ".join(piece.split()) for line in shown for piece in line.split("…"))
        pattern = ".*?".join(map(re.escape, pieces))
        assert re.search(pattern, " ".join(printed.split())), f"$ {command}\n{printed}"
