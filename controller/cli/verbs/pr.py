"""`sfg pr` and `sfg update`: a finished run's way to a merged pull request."""

from contextlib import closing
from pathlib import Path

from sfg.catalog.catalog import Catalog
from sfg.catalog.errors import SfgError
from sfg.catalog.text import printable
from sfg.controller.cli import driving, posting
from sfg.controller.cli.terminal import say, say_json, warn
from sfg.controller.engine.bases import Bases
from sfg.controller.engine.intents import Intent
from sfg.controller.engine.sealing import insist_on_seal
from sfg.controller.engine.sync import syncing
from sfg.controller.github import delivery, reports, site
from sfg.controller.github.client import Client
from sfg.gitstore.inbox_records import OrderEntry, Upstream
from sfg.gitstore.store import Store, Stored
from sfg.gitstore.trees import CommitTree
from sfg.reconcilers import updates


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


def update(store: Store, run_id: str, key: Path | None, *, go_on: bool, as_json: bool) -> None:
    stored = store.load(run_id)
    run = stored.state.run
    if not updates.can_update(run):
        raise SfgError(updates.refusal(run))
    result, upstream = updates.standing_result(run), _upstream(store, stored)
    heads = [head for head in (upstream.base, upstream.branch) if head]
    is_settled = run.state == "succeeded" and run.reason is None
    if is_settled and all(store.repo.contains(result, head) for head in heads):
        said = {"id": run_id, "recorded": None, "held": False}
        return say_json(said) if as_json else say(f"{run_id} is up to date.")
    order = OrderEntry(run=run_id, verb="update", upstream=upstream)
    posting.check_order(store, order)
    return driving.submit(store, order, heads, go_on=go_on, as_json=as_json, key=key)


def _upstream(store: Store, stored: Stored) -> Upstream:
    run = stored.state.run
    named = (run.delivery and run.delivery.into) or delivery.named_base(store, stored)
    is_apart = run.home == "local" and store.remote is not None
    with syncing(store, warn) as sync:
        if run.home == "remote":
            with sync.reaching() as mirror:
                mirror.deepen()
        bases = Bases(store, sync, run.home, store.repo.head() if is_apart else store.watched_tip())
        if (base := bases.commit(named)) is None:
            raise SfgError(f"The base of {run.id}, `{named}`, is gone.")
        if run.branch is None or bases.is_fork(named, base):
            raise SfgError(f"{named} is a fork's code. `sfg rerun {run.id}` takes its new commits.")
        branch = bases.branch(run.branch)
    if branch and not run.branch_was:
        raise SfgError(f"{run.branch} was never this run's. Delete or rename it, and update again.")
    if branch and not store.repo.contains(branch, run.branch_was):
        raise SfgError(
            f"{run.branch} has been rewritten, and an update would bring the old commits back. "
            f"To build on it, make a request with `branch: {run.branch}`."
        )
    return Upstream(base=base, branch=branch)
