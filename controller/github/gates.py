"""Gates on an issue or a pull request: putting them up, and hearing the answers."""

import re
from collections.abc import Callable, Collection, Iterator

from sfg.catalog.errors import SfgError
from sfg.controller.engine.answering import as_decision
from sfg.controller.engine.intents import Intent
from sfg.controller.engine.remote.sync import Sync
from sfg.controller.github import markdown, reports
from sfg.controller.github.threads import Thread
from sfg.gitstore import decisions, quorum
from sfg.gitstore.answers import RefusedAnswerError
from sfg.gitstore.records import Gate, Origin
from sfg.gitstore.signing import approvers
from sfg.gitstore.store import Store
from sfg.reconcilers import comments
from sfg.reconcilers.comments import Command, Posting


class Board:
    def __init__(
        self, store: Store, sync: Sync, thread: Thread, notice: Callable[[str], None]
    ) -> None:
        self._store, self._sync, self._thread, self._notice = store, sync, thread, notice

    def _posted(self) -> list[Posting]:
        return comments.postings(self._thread.marked(comments.GATE_MARK))

    def _gate(self, posting: Posting) -> Gate | None:
        """None if this clone has yet to see it."""
        if self._store.live_tip(posting.run) is None:
            return None
        gate = self._store.load(posting.run).state.gates.get(posting.gate)
        return gate if gate and gate.subject.startswith(posting.subject) else None

    def close_what_is_over(self) -> None:
        for posting in self._posted():
            if not posting.is_open:
                continue
            gate, is_folded = self._gate(posting), self._store.folded(posting.run) is not None
            if (gate and gate.state != "open") or (gate is None and is_folded):
                mark, _, text = posting.comment.body.partition("\n")
                body = markdown.folded("What was asked", text)
                closed = mark.replace(" open -->", " closed -->")
                self._thread.edit(posting.comment, f"{closed}\n{_fate(posting, gate)}\n\n{body}")

    def put_up(self, run_id: str) -> None:
        stored = self._store.load(run_id)
        for gate in stored.state.gates.values():
            mark = comments.gate_mark(run_id, gate)
            if gate.state == "open" and not any(self._thread.marked(mark)):
                posted = self._thread.post_once(mark, reports.at_gate(self._store, stored, gate))
                self._notice(f"{run_id} asks at {posted.url}")

    def answers(self, guests: Collection[str]) -> Iterator[Intent]:
        """The next that counts, for each gate. `guests` are the manifest's `github.approvers`."""
        posted = self._posted()
        gates = {p: gate for p in posted if p.is_open and (gate := self._gate(p))}
        undecided = {posting for posting, gate in gates.items() if gate.state == "open"}
        counted = {vote.by.path for gate in gates.values() for vote in gate.votes}
        for command in comments.commands(self._thread.comments, posted):
            shown = comments.shown_to(command, posted)
            replies = self._thread.marked(comments.reply_mark(command))
            if undecided.isdisjoint(shown) or any(replies) or command.comment.url in counted:
                continue
            if why := self._why_unheard(command.comment.login, guests):
                self._notice(f"{command.comment.url} does not count: {why}.")
                continue
            try:
                if (posting := comments.gate_for(command, shown)) in undecided:
                    yield self._intent(command, posting)
                    undecided.remove(posting)
            except RefusedAnswerError as error:
                said = f"That did not count.\n\n{markdown.block(str(error), 1_000)}"
                self._thread.post_once(comments.reply_mark(command), said)
            except SfgError as error:
                self._notice(f"{command.comment.url} could not be read. {error}")

    def _why_unheard(self, login: str, guests: Collection[str]) -> str | None:
        """Strangers get no reply."""
        if roster := approvers.roster(self._store):
            is_listed = login.lower() in roster.logins
            return None if is_listed else f"(unlisted_login) {login} is not in `approvers.logins`"
        is_heard = login.lower() in guests or self._thread.can_write(login)
        return None if is_heard else f"{login} has no write access"

    def _intent(self, command: Command, posting: Posting) -> Intent:
        assert command.answer is not None
        (typed, note), said = command.answer, command.comment
        stored = self._store.load(posting.run)
        is_commit = command.verb == "answer" and stored.state.gates[posting.gate].kind == "conflict"
        if is_commit and self._store.remote and re.fullmatch(r"[\w./-]+", typed):
            with self._sync.reaching() as mirror:
                typed = mirror.resolve(typed) or typed
        entry, _ = as_decision(self._store, stored, posting.gate, typed, note, posting.subject)
        by = Origin(route="github", author=said.login, path=said.url)
        decisions.count(self._store, stored, entry, by)  # So that a refusal gets its reply.
        return Intent(entry, by)


def _fate(posting: Posting, gate: Gate | None) -> str:
    name = markdown.code(posting.name)
    if gate is None or gate.answer is None or gate.decided is None:
        return f"{name} is no longer open."
    who = markdown.code(quorum.decided_by(gate) or gate.decided.path or "someone")
    return f"{name} was answered by {who}: {gate.answer.choice or 'with text'}."
