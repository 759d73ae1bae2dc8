"""The one way that a session's ref moves: observe, ask the turn reconciler, and commit."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from datetime import UTC, datetime, time
from functools import cached_property, lru_cache

from sfg.catalog.agent import Agent
from sfg.catalog.agent_codes import AgentError, Code
from sfg.catalog.catalog import Catalog
from sfg.catalog.errors import SfgError
from sfg.catalog.manifest import Manifest
from sfg.catalog.providers import HOSTS_OWN
from sfg.controller.telemetry import export
from sfg.gitstore import code, holders
from sfg.gitstore.codec import encode
from sfg.gitstore.definitions import Definitions
from sfg.gitstore.records import Lease, Usage
from sfg.gitstore.refs import LostRaceError, Refs, Update
from sfg.gitstore.retention import erased
from sfg.gitstore.sessions.reader import Sessions, StoredSession, incoming_file
from sfg.gitstore.sessions.records import Incoming, Session, SessionState, Trial, Turn
from sfg.gitstore.sessions.views import spent_today
from sfg.gitstore.sessions.writer import SessionWriter
from sfg.gitstore.store import Store
from sfg.gitstore.trees import CommitTree
from sfg.gitstore.views import day_of
from sfg.gitstore.writer import Changes
from sfg.reconcilers.turn import admission, delivery
from sfg.reconcilers.turn import messages as m
from sfg.reconcilers.turn.reconciler import reconcile


class Ledger:
    def __init__(self, store: Store, stored: StoredSession, agent: Agent) -> None:
        self.store, self.stored, self.agent = store, stored, agent
        self.sessions, self._refs = Sessions(store), Refs(store.repo)
        self._definitions = lru_cache(1)(lambda tip: Definitions(store.repo, tip))
        self._others_today = Usage()

    @classmethod
    def of(cls, store: Store, session_id: str) -> "Ledger":
        sessions = Sessions(store)
        stored = sessions.load(session_id)
        return cls(store, stored, sessions.pinned(stored))

    @classmethod
    def begin(
        cls,
        store: Store,
        agent_id: str,
        *,
        source: str,
        author: str | None = None,
        commit: str | None = None,
        trial: Trial | None = None,
        model: str | None = None,
        parent: Session | None = None,
        session_id: str | None = None,
        connection: str | None = None,
    ) -> "Ledger":
        """Nothing is written until the session has taken its first message."""
        commit, now = commit or store.watched_tip(), datetime.now(UTC)
        revision = Definitions(store.repo, commit).live(agent_id)
        agent, manifest = revision.agent, _manifest_at(store, commit)
        # An agent that comes with sfg has no file in which to choose the project's host.
        host = "claude" if manifest.agent == "claude" and not revision.number else agent.model.host
        session = Session(
            id=session_id or f"{agent_id}-{os.urandom(4).hex()}",
            agent=agent_id,
            revision=revision.number,
            revision_commit=revision.commit,
            catalog_commit=commit,
            source=source,
            author=author,
            backend=host,
            model=model or agent.model.id or _default_model(manifest, host),
            capture=agent.observability.capture,
            parent=parent.id if parent else None,
            depth=parent.depth + 1 if parent else 0,
            trial=trial,
            connection=connection,
            created_at=now,
            updated_at=now,
        )
        ledger = cls(store, StoredSession("", SessionState(session)), agent)
        ledger.manifest = manifest
        admission.check_standing(session, ledger._standing())
        return ledger

    @property
    def state(self) -> SessionState:
        return self.stored.state

    @cached_property
    def manifest(self) -> Manifest:
        return _manifest_at(self.store, self.state.session.catalog_commit)

    def base(self) -> str:
        session = self.state.session
        return session.catalog_commit if session.trial else self.store.watched_tip()

    def apply(self, event: m.Event | None, lease: Lease | None = None) -> m.Decision:
        """A refusal is raised, once what else the decision found has been recorded."""
        is_asked = isinstance(event, m.Message | m.Decided)
        standing = self._standing() if is_asked else "enabled"
        with sole_writer(self.store):
            self._catch_up()
            scene = m.Scene(
                now=datetime.now(UTC),
                agent=self.agent,
                standing=standing,
                lease=lease,
                holder_alive=self.sessions.is_held(self.state.session),
                budget=self.manifest.budget,
                others_today=self._others_today,
            )
            decision = reconcile(self.state, event, scene)
            if decision.notes:
                self._commit(decision, scene.now)
        if decision.refusal is not None:
            raise decision.refusal
        return self.apply(event, lease) if decision.again else decision

    def receive(self, incoming: Incoming) -> bool:
        """Queue a channel's message. False if the session has had it before."""
        path = incoming_file(incoming.key)
        with sole_writer(self.store):
            self._catch_up()
            is_new = not (self.stored.tip and self.store.objects.entry(self.stored.tip, path))
            # Whether its holder lives is for others to see to.
            scene = m.Scene(now=datetime.now(UTC), agent=self.agent, holder_alive=True)
            decision = reconcile(self.state, m.Arrived(incoming, is_new), scene)
            is_taken = is_new and decision.refusal is None
            if decision.notes:
                self._commit(decision, scene.now, {path: encode(incoming)} if is_taken else {})
        if decision.refusal is not None:
            raise decision.refusal
        return is_new

    def post(self, number: int, event: m.OfDelivery | None, lease: Lease | None = None) -> Turn:
        """A decision about the delivery of any turn's reply, and that turn after it."""
        with sole_writer(self.store):
            session_id = self.state.session.id
            tip, state = self.stored = self.sessions.load(session_id)
            about = SessionState(state.session, self.sessions.turn(session_id, tip, number))
            sender = about.turn and about.turn.delivery and about.turn.delivery.lease
            is_alive = bool(sender and holders.is_alive(self.store.repo, sender.holder))
            scene = m.Scene(
                now=datetime.now(UTC), agent=self.agent, lease=lease, holder_alive=is_alive
            )
            decision = delivery.reconcile(about, event, scene)
            if decision.notes:
                self.stored = StoredSession(tip, about)
                try:
                    self._commit(decision, scene.now)
                finally:
                    self.stored = self.sessions.load(session_id)
        if decision.refusal is not None:
            raise decision.refusal
        assert decision.state.turn is not None
        return decision.state.turn

    def _catch_up(self) -> None:
        session_id = self.state.session.id
        if (self.sessions.tip(session_id) or "") != self.stored.tip:
            self.stored = self.sessions.load(session_id)

    def _commit(self, decision: m.Decision, now: datetime, files: Changes | None = None) -> None:
        writer, before, session = SessionWriter(self.store), self.stored, self.state.session
        if not before.tip:
            subject = f"Open {session.id}: revision {session.revision} of {session.agent}"
            pinned = self.agent.model_dump_json(indent=2).encode() + b"\n"
            first = writer.save(None, self.state, subject, now, pinned)
            before = StoredSession(str(first.new), self.state)
        update = writer.save(before, decision.state, "; ".join(decision.notes), now, files=files)
        self._refs.update([update._replace(old=self.stored.tip or None)], durable=decision.durable)
        self.stored = StoredSession(str(update.new), decision.state)
        was, turn = before.state.turn, decision.state.turn
        if was and not was.ended and turn and turn.ended and not turn.has_replied:
            self.trace(turn)

    def trace(self, turn: Turn) -> None:
        """Any process may fail or stop a turn. One that succeeds is sent once it has its score."""
        if self.agent.observability.otlp and self.state.session.trial is None:
            export.send_turn(self.state.session, turn)

    def _standing(self) -> m.Standing:
        try:
            found = self._definitions(self.base()).get(self.state.session.agent)
        except AgentError:
            return "archived"
        if found.archived or found.live is None:
            return "archived"
        return "enabled" if found.live.agent.enabled else "disabled"

    def count_others(self) -> None:
        """What the runs and the other sessions have spent today. Once for each turn."""
        now, own = datetime.now(UTC), self.state.session.id
        today, midnight = str(day_of(now)), datetime.combine(day_of(now), time(), UTC)
        runs = (run.totals.by_day.get(today) for run in self.store.runs().records.values())
        others = self.sessions.listed(since=midnight).sessions
        spent = [*filter(None, runs), *(spent_today(s, now) for s in others if s.id != own)]
        self._others_today = sum(spent, erased.spent_today(self.store, now))

    def publish(self) -> str | None:
        """Put the session's changes on its branch. Gives what stands in the way, if anything."""
        session, repo = self.state.session, self.store.repo
        if session.code in (None, session.published) or session.trial or session.state != "open":
            return None
        ref = f"refs/heads/{session.branch}"
        if code.is_in_use(repo, ref):
            why = "is checked out"
        else:
            try:
                was = repo.ref(ref) and (session.published or session.code)
                self._refs.update([Update(ref, was, session.code)])
                self.apply(m.Published(str(session.code)))
                return None
            except LostRaceError:
                why = "has other commits"
        return f"{session.branch} {why}, so the changes are only in the commit {session.code}."

    def close(self) -> None:
        self._refs.close()


@contextlib.contextmanager
def sole_writer(store: Store) -> Iterator[None]:
    """One lock on all the clone's sessions, so that no decision or deletion is lost to a race."""
    (folder := store.repo.private_dir).mkdir(exist_ok=True)
    with (folder / "sessions").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _manifest_at(store: Store, commit: str) -> Manifest:
    catalog = Catalog(CommitTree(store.repo, commit))
    if errors := catalog.manifest_report.errors:
        raise SfgError(str(errors[0]))
    return catalog.manifest


def _default_model(manifest: Manifest, host: str) -> str | None:
    """Claude Code has a model of its own, and can use no other maker's."""
    if manifest.model in (None, HOSTS_OWN):
        return None
    api = manifest.api_of(str(manifest.model).partition("/")[0])
    return manifest.model if host == "builtin" or api == "anthropic" else None


def unfit_model(session: Session, manifest: Manifest) -> m.Faulted | None:
    provider = (session.model or "").partition("/")[0]
    api, problem = manifest.api_of(provider), None
    if provider == "cursor":
        problem = "`cursor/*` models bring file and shell tools that no grant can bind"
    elif session.model is None and session.backend == "builtin":
        problem = "It has no model. Commit a `model` in sfg.yaml, as provider/name"
    elif session.model is not None and api is None:
        problem = f"There is no provider `{provider}`. Add it under `providers:` in sfg.yaml"
    elif session.backend == "claude" and api not in (None, "anthropic"):
        problem = f"`backend: claude` needs Anthropic's API, and `{provider}` has {api}"
    if problem is None:
        return None
    return m.Faulted(Code.BACKEND_UNAVAILABLE, f"{session.agent} cannot start. {problem}.")
