"""The people whose word counts, as the watched branch's tip lists them, and proving who spoke."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from sfg.catalog.errors import SfgError
from sfg.catalog.findings import Report
from sfg.catalog.layout import manifests_in
from sfg.catalog.text import one_line
from sfg.catalog.tree import UnreadableError
from sfg.gitstore.answers import UnprovenError
from sfg.gitstore.commits import first_commit
from sfg.gitstore.inbox_records import InboxEntry, OrderEntry, RequestEntry
from sfg.gitstore.records import Home, Origin, Proof
from sfg.gitstore.repository import Repository
from sfg.gitstore.signing import signatures, statements
from sfg.gitstore.signing.statements import Claims
from sfg.gitstore.store import Store
from sfg.gitstore.trees import CommitTree

_LONGEST_SIGNATURE = 100_000


class NoRosterError(SfgError):
    """Nothing counts for now, and nothing is refused for good."""

    def __init__(self, why: str) -> None:
        super().__init__(f"(approvers_unreadable) Nothing counts until this is mended: {why}")


class Roster(NamedTuple):
    commit: str
    path: str | None
    signers: str
    """The allowed-signers file."""
    logins: tuple[str, ...]

    def names_of(self, name: str) -> tuple[str, ...]:
        """All of the person's. Names on one line of the signers file are one person's."""
        from sfg.catalog.approvers import signers_in

        names = {name.lower(): None}
        own = [signer for signer in signers_in(self.signers) if not signer.is_authority]
        for _ in own:  # Often enough to follow any chain of lines with a name in common.
            for signer in (signer for signer in own if names.keys() & signer.names):
                names |= dict.fromkeys(signer.names)
        return tuple(names)

    def vouch(self, by: Origin) -> Origin:
        """For a login that the forge has named."""
        if str(by.author).lower() not in self.logins:
            raise UnprovenError("unlisted_login", f"{by.author} is not in `approvers.logins`.")
        return replace(by, proof=self._proof(str(by.author), _now()))

    def identify(self, signed: str, by: Origin) -> Origin | None:
        from sfg.catalog.approvers import signers_in

        if (name := signatures.signed_by(signed, self.signers, at := _now())) is None:
            return None
        lines = "".join(f"{s.line}\n" for s in signers_in(self.signers) if s.covers(name))
        proof = replace(self._proof(name, at), signature=signed, signers=lines)
        return replace(by, author=one_line(name), proof=proof)

    def stranger(self, signed: str) -> UnprovenError:
        return UnprovenError(
            "unknown_key",
            f"It is signed with {signatures.key_behind(signed)}, which "
            f"{self.path or '`approvers`'} on the watched branch does not allow.",
        )

    def _proof(self, name: str, at: datetime) -> Proof:
        return Proof(names=self.names_of(name), at=at, listed_in=self.commit)


def _now() -> datetime:
    return datetime.now(UTC).replace(second=0, microsecond=0)


def roster(store: Store, run_id: str | None = None) -> Roster | None:
    """None where nobody has to prove anything. A broken list raises `NoRosterError` instead."""
    layout, run = store.watched_layout(), store.record(run_id) if run_id else None
    began = run.catalog_commit if run and run.base and run.catalog_commit in store.objects else None
    if not (layout.has_approvers or (began and store.layout_at(began).has_approvers)):
        return None
    if (tip := store.watched_tip_if_any()) is None:
        raise NoRosterError("This clone lacks the watched branch. Fetch it.")
    return roster_at(store.repo, tip)


@lru_cache(8)
def roster_at(repo: Repository, commit: str) -> Roster | None:
    from sfg.catalog.approvers import read_signers
    from sfg.catalog.document import load
    from sfg.catalog.manifest import Manifest
    from sfg.catalog.model import bind

    tree, report = CommitTree(repo, commit), Report()
    if not (found := manifests_in(tree)):
        return None
    root = load(tree, found[0], report, "catalog.manifest_load_error")
    manifest = root and bind(Manifest, root, report, "catalog.manifest_invalid")
    if not manifest or report.errors:
        raise NoRosterError(f"On the watched branch, {one_line(str(report.errors[0]))}")
    if (listed := manifest.approvers) is None:
        return None
    try:
        signers = read_signers(tree, listed.signers) if listed.signers else ""
    except UnreadableError as error:
        raise NoRosterError(f"On the watched branch, {listed.signers}: {error}") from None
    return Roster(commit, listed.signers, signers, listed.logins)


def intact(signature: str | None, wanted: Claims) -> str:
    """The signed text. A signature that stands alone is taken to be of what is wanted."""
    if not signature:
        raise UnprovenError("unsigned", "It has no signature. sfg's verbs sign with your SSH key.")
    if len(signature) > _LONGEST_SIGNATURE:
        raise UnprovenError("bad_signature", f"It has over {_LONGEST_SIGNATURE:,} characters.")
    text, block = signatures.split(signature)
    if signatures.key_behind(signed := (text or statements.as_text(wanted)) + block) is None:
        raise UnprovenError("bad_signature", "Its signature is damaged. Sign it again.")
    return signed


def must_be_signed(store: Store, entry: InboxEntry, home: Home | None) -> bool:
    """`home` is that of the inbox, and None for a request that passes through none."""
    layout = store.watched_layout()
    # An open inbox beside `approvers` and a remote is an invalid manifest, and lets nothing in.
    is_left_open = layout.inbox == "open" and layout.has_approvers and home == "remote"
    if isinstance(entry, RequestEntry):
        decides = bool(entry.request.get("allow_stages") or entry.request.get("auto_rule"))
    else:
        decides = not isinstance(entry, OrderEntry) or entry.verb == "submit"
    if home and (layout.inbox == "signed" or is_left_open) and not store.is_own_affair(home):
        return True
    return decides and roster(store, entry.run) is not None


def claims_of(store: Store, entry: RequestEntry | OrderEntry) -> list[Claims]:
    """What its signature may be of. The first is what to sign.

    A run that is still in the inbox has no first commit, so its request's stands in.
    """
    if isinstance(entry, RequestEntry):
        return [statements.of_request(entry)]
    if store.record(entry.run) is None and (letter := store.request_for(entry.run)):
        anchors = [letter.origin.commit]
    else:
        tip, state = store.load(entry.run)
        asked = state.run.origin.commit if state.run.origin.route == "inbox" else None
        anchors = [first_commit(store.objects, tip), asked]
    return [statements.of_order(entry, anchor) for anchor in anchors if anchor]


def prove(store: Store, entry: RequestEntry | OrderEntry, by: Origin, home: Home | None) -> Origin:
    """Who has sent a request or an order. It raises `UnprovenError` if that must not count."""
    if not (must_be_signed(store, entry, home) or entry.signature):
        return by
    if (listed := roster(store, entry.run)) is None:
        if not must_be_signed(store, entry, home):
            return by
        raise NoRosterError("`inbox: signed` needs `approvers` in the manifest.")
    forms = claims_of(store, entry)
    text, _ = signatures.split(signed := intact(entry.signature, forms[0]))
    statements.check(text, next((c for c in forms if statements.as_text(c) == text), forms[0]))
    if (proven := listed.identify(signed, by)) is None:
        raise listed.stranger(signed)
    if isinstance(entry, RequestEntry) and not _is_of_this_project(store, entry, listed):
        raise UnprovenError("other_project", "It was signed for another repository.")
    return proven


def _is_of_this_project(store: Store, entry: RequestEntry, listed: Roster) -> bool:
    """The signer may be an approver of other repositories too. A shallow clone cannot tell."""
    commits = ("--end-of-options", entry.catalog_commit, listed.commit)
    git = store.repo.git
    return store.repo.is_shallow or git.call("merge-base", *commits, ok=(0, 1, 128))[0] == 0
