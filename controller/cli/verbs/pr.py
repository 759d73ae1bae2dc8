"""`sfg pr`: a finished run's pull request, or its comment on an issue."""

from contextlib import closing

from sfg.catalog.catalog import Catalog
from sfg.catalog.errors import SfgError
from sfg.catalog.text import printable
from sfg.controller.cli import driving
from sfg.controller.cli.terminal import say, say_json
from sfg.controller.engine.intents import Intent
from sfg.controller.engine.sealing import insist_on_seal
from sfg.controller.github import delivery, reports, site
from sfg.controller.github.client import Client
from sfg.gitstore.store import Store
from sfg.gitstore.trees import CommitTree


def deliver(store: Store, run_id: str, *, comment: bool, dry_run: bool, as_json: bool) -> None:
    insist_on_seal(store, stored := store.load(run_id))
    run = stored.state.run
    if not run.ended or run.base is None:
        raise SfgError(f"{run_id} has nothing to deliver: it is {run.state}.")
    number, proposal = delivery.issue_of(run), None
    if comment and number is None:
        raise SfgError(f"The request of {run_id} names no `issue` to comment on.")
    if comment:
        told: dict[str, object] = {"issue": number}
        told["body"] = reports.at_end(reports.detail(store, stored))
    elif proposal := delivery.propose(store, stored):
        told = {"title": proposal.title, "head": proposal.head, "body": proposal.section}
        told["statuses"] = [status._asdict() for status in proposal.statuses]
    else:
        nothing = f"{run_id} changed nothing, so there is no pull request."
        return say_json({"id": run_id, "url": None}) if as_json else say(nothing)
    url = None
    if not dry_run:
        commit = store.watched_tip_if_any() or store.repo.head()
        where = site.find(store.repo, Catalog(CommitTree(store.repo, commit)).manifest)
        with closing(Client(where, site.token())) as client:
            if proposal is None:
                url = delivery.comment(client, store, stored, int(number or 0))
            else:
                made = delivery.pull_request(client, store, stored, proposal)
                url = made.url
                driving.write_down(store, Intent(made, run.origin))
    if as_json:
        return say_json({"id": run_id, "url": url, **told})
    if url is not None:
        return say(printable(url))
    heading = f"{proposal.title}\nFrom {proposal.head}" if proposal else f"On #{number}:"
    statuses = ["  ".join(status) for status in proposal.statuses] if proposal else []
    return say(*map(printable, [heading, "", str(told["body"]), "", *statuses]))
