"""`sfg eval list`, `show`, `validate` and `datasets`, which read the working tree."""

from sfg.catalog.evals import eval_paths
from sfg.catalog.text import count, dollars, listing, one_line
from sfg.controller.cli.checkout import id_or_path
from sfg.controller.cli.findings import conclude
from sfg.controller.cli.terminal import header, paint, say, say_json, table, warn
from sfg.controller.cli.verbs.evals.results import outcome_of
from sfg.controller.evals import finding
from sfg.gitstore.evals.reader import EvalRuns
from sfg.gitstore.store import Store
from sfg.reconcilers.evals.checks import as_text

_SHOWN_CASES = 50


def list_evals(store: Store, *, as_json: bool) -> None:
    catalog = finding.catalog_of(store.repo, None)
    last = {stored.run.eval: stored.run for stored in reversed(EvalRuns(store).listed()[0])}
    found = [finding.summary(catalog, path) for path in eval_paths(catalog)]
    if as_json:
        say_json({"evals": [e | {"last_run": (r := last.get(e["id"])) and r.id} for e in found]})
        return
    rows = [
        [
            one_line(e["id"]),
            one_line(e["target"]) if e["valid"] else paint("invalid", "red"),
            str(e["cases"] or ""),
            f"{run.id} {outcome_of(run)}" if (run := last.get(e["id"])) else "",
            one_line(e["name"] or next(iter(e["errors"]), "")),
        ]
        for e in found
    ]
    none = ["There are no evals. Write one in evals/ID.eval.yaml."]
    say(*table([header("EVAL", "TARGET", "CASES", "LAST RUN"), *rows]) if rows else none)


def show(store: Store, typed: str, *, as_json: bool) -> None:
    found = finding.detail(finding.catalog_of(store.repo, None), id_or_path(store.repo, typed))
    if as_json:
        say_json(found)
        return
    file, cases = found["definition"], found["cases"]
    usual, rules = file["defaults"], file["conversation"]
    facts = {
        "File": found["path"],
        "About": file["description"],
        "Target": found["target"],
        "Tools": file["target"]["agent"] and f"{rules['tools']}, approvals {rules['approvals']}",
        "Dataset": f"{found['dataset']}, {count(len(cases), 'case')}",
        "Each run": f"{count(usual['repeats'], 'repeat')}, to pass {usual['pass_threshold']:.0%}, "
        f"for up to {dollars(usual['max_cost_usd'])}",
    }
    graders = [
        [g["id"], g["type"], "must pass" if g["must_pass"] else f"{g['weight']:g}", ""]
        for g in file["graders"]
    ]
    rows = [
        [
            one_line(case["id"], 60),
            one_line(listing(case.get("tags", ())), 60),
            one_line(case.get("title") or as_text(case["input"])),
        ]
        for case in cases[:_SHOWN_CASES]
    ]
    say(paint(one_line(f"{found['id']} {file['name'] or ''}"), "bold"))
    say(*table([[name, one_line(fact, 500)] for name, fact in facts.items() if fact]), "")
    say(*table([header("GRADER", "TYPE", "WEIGHT"), *graders]), "")
    say(*table([header("CASE", "TAGS"), *rows]))
    if len(cases) > len(rows):
        say(f"And {len(cases) - len(rows):,} more. --json has them all.")
    for warning in found["warnings"]:
        warn(warning)


def validate(store: Store, typed: list[str], *, as_json: bool) -> None:
    found = finding.validate(
        finding.catalog_of(store.repo, None), [id_or_path(store.repo, t) for t in typed]
    )
    conclude(found, "eval", as_json=as_json)


def datasets(store: Store, *, as_json: bool) -> None:
    found = finding.datasets_in(finding.catalog_of(store.repo, None))
    if as_json:
        say_json({"datasets": found})
        return
    rows = [
        [
            one_line(d["path"]),
            str(d["cases"]),
            listing(d["evals"]),
            one_line(d["problem"] or listing(f"{tag} ({n})" for tag, n in d["tags"].items())),
        ]
        for d in found
    ]
    none = ["There are no datasets. An eval's `dataset` names one."]
    say(*table([header("DATASET", "CASES", "EVALS"), *rows]) if rows else none)
