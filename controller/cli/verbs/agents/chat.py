"""`sfg agents chat`, `approve`, `resend` and their kin: the verbs that move a conversation on."""

import contextlib
import io
import select
import sys
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import typer

from sfg.catalog.agent_codes import AgentError
from sfg.catalog.errors import SfgError
from sfg.catalog.text import printable
from sfg.controller.agents import operating, settings
from sfg.controller.agents.conversation import Conversation
from sfg.controller.agents.listener import Listener
from sfg.controller.cli.signals import stopped_by_signals
from sfg.controller.cli.terminal import WaitingError, say, say_json, warn
from sfg.controller.cli.verbs.agents import transcripts
from sfg.controller.operations import registry
from sfg.controller.operations.inbox import check_encoding
from sfg.gitstore.records import Origin
from sfg.gitstore.sessions.reader import Sessions
from sfg.gitstore.sessions.records import SessionState, ToolStep, Turn
from sfg.gitstore.store import Store
from sfg.reconcilers.turn.messages import Ordered

_LOOK_SECONDS = 0.2
_YES, _NO = ("y", "yes", "approve"), ("n", "no", "deny", "reject")


class _Printer(Listener):
    """What the agent says goes to stdout, and all else to stderr."""

    def __init__(self, *, as_json: bool) -> None:
        self._is_silent, self._is_mid_line = as_json, False

    def text(self, piece: str) -> None:
        if not self._is_silent:
            print(printable(piece), end="", flush=True)
            self._is_mid_line = not piece.endswith("\n")

    def end_line(self) -> None:
        if self._is_mid_line:
            self.text("\n")

    def aside(self, *lines: str) -> None:
        self.end_line()
        print(*lines, sep="\n", file=sys.stderr, flush=True)

    def called(self, step: ToolStep) -> None:
        self.aside(transcripts.call_line(step))

    def notice(self, text: str) -> None:
        self.end_line()
        warn(text)


class _Console:
    """Takes a conversation's turns at the terminal, and asks there for its approvals."""

    def __init__(self, store: Store, held: Conversation, *, wait: bool, as_json: bool) -> None:
        self._store, self._held, self._wait, self._as_json = store, held, wait, as_json
        self._sessions = Sessions(store)
        held.listener = self._printer = _Printer(as_json=as_json)
        self._has_failed, self._turn = False, held.state.turn
        self._can_ask = sys.stdin.isatty() and not as_json

    def take_turn(self, message: str | None) -> None:
        """With no message, the last turn goes on."""
        held, published = self._held, self._held.state.session.published
        # Ctrl-C cancels the turn. Being ended only lets go of it, so that an approval stays.
        with stopped_by_signals(held.leave.set, on_ctrl_c=held.stop.set):
            turn = held.go_on() if message is None else held.say(message)
            while turn.state == "waiting" and self._hear_answer():
                turn = held.go_on()
        held.stop.clear()
        self._printer.end_line()
        if held.state.session.published != published:
            self._printer.notice(f"Its changes are on the branch {held.state.session.branch}.")
        if turn.number in held.state.session.owed:
            turn = self._deliver(turn)
        self._turn = turn
        if self._as_json:
            say_json(self._sessions.outcome(SessionState(held.state.session, turn)))
        if turn.state in ("failed", "cancelled"):
            self._has_failed = True
            warn(transcripts.ending(turn))
        elif turn.state == "succeeded" and not turn.reply:
            warn("The agent ended its turn without a reply.")
        elif turn.state == "running" and not held.leave.is_set():  # `sfg watch` was quicker.
            self._turn = None
            warn("Another process goes on with the turn.")

    def _deliver(self, turn: Turn) -> Turn:
        """A channel asked, and there may be no `sfg watch` to send it the reply."""
        from sfg.controller.channels import courier

        try:
            turn = courier.deliver(self._store, self._held.id, turn.number)
        except SfgError as error:
            warn(str(error))
        if turn.delivery and turn.delivery.state != "delivered":
            warn(transcripts.owed_line(self._held.id, turn))
        return turn

    def _hear_answer(self) -> bool:
        """Show the question, and stay until it has gone if that is wanted. False leaves it open."""
        held, asked = self._held, self._pending()
        if asked is not None:
            self._printer.aside(*transcripts.question(asked))
        if held.leave.is_set() or not (self._can_ask or self._wait):
            return False
        self._prompt()
        while self._pending() == asked and not held.leave.is_set():
            typed = select.select([sys.stdin] * self._can_ask, [], [], _LOOK_SECONDS)[0]
            if typed and asked and not self._take_answer(asked):
                return False
            if held.go_on().state != "waiting":
                break
        return True

    def _pending(self) -> dict[str, Any] | None:
        return self._sessions.awaited_by(self._sessions.load(self._held.id).state)

    def _prompt(self) -> None:
        if self._can_ask:
            print(
                "Approve? (y, n and why, or Enter for later): ", end="", file=sys.stderr, flush=True
            )

    def _take_answer(self, asked: dict[str, Any]) -> bool:
        word, _, note = sys.stdin.readline().strip().partition(" ")
        if word.lower() not in (*_YES, *_NO):
            if word:
                self._prompt()
            return bool(word)
        answer, by = "approve" if word.lower() in _YES else "reject", _user(self._store, "prompt")
        try:
            operating.decide(
                self._store, asked["session"], answer, by, gate=asked["gate"].id, note=note or None
            )
        except AgentError as error:
            warn(str(error))
            return False
        return True

    def exit(self) -> None:
        turn = self._turn
        if turn is not None and turn.state == "waiting":
            raise WaitingError
        if self._has_failed or (turn is not None and not turn.has_replied):
            raise typer.Exit(1)


def _user(store: Store, route: Any = "cli") -> Origin:
    return Origin(route=route, author=str(store.repo.user()))


def _warn_of_settings() -> None:
    for warning in settings.unknown():
        warn(warning)


def chat(
    store: Store, agent: str, message: str | None, session: str | None, *, wait: bool, as_json: bool
) -> None:
    _warn_of_settings()
    author = str(store.repo.user())
    if session is None:
        held = Conversation.begin(store, registry, agent, source="cli", author=author)
    else:
        held = Conversation.of(store, registry, transcripts.session_in([agent, session]))
    with held:
        held.author = author
        console = _Console(store, held, wait=wait, as_json=as_json)
        try:
            for text in _messages(held, message):
                if text is not None and text != text.encode(errors="replace").decode():
                    raise SfgError("The message is not UTF-8 text. Convert it, and send it again.")
                console.take_turn(text)
                if held.leave.is_set() or held.state.session.state != "open":
                    if message is None and not sys.stdin.isatty():
                        warn("No further line of stdin is sent. --wait stays for an approval.")
                    break
        finally:
            if session is None and not as_json and Sessions(store).tip(held.id):
                warn(f"To go on: sfg agents chat {agent} --session {held.id}")
    console.exit()


def _messages(held: Conversation, message: str | None) -> Iterator[str | None]:
    if isinstance(sys.stdin, io.TextIOWrapper) and not sys.stdin.isatty():
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="surrogateescape", newline=None)
    if message is None and held.state.session.state == "waiting":
        yield None  # Its question comes first.
    if message is not None:
        yield sys.stdin.read() if message == "-" else message
    elif not sys.stdin.isatty():
        yield from (line.strip() for line in sys.stdin if line.strip())
    else:
        import readline  # noqa: F401 (It gives `input` its editing keys.)

        say(printable(held.greeting or f"This is {held.state.session.agent}."), "Ctrl-D ends.")
        with contextlib.suppress(EOFError, KeyboardInterrupt):
            while True:
                if text := input("> ").strip():
                    yield text
        say("")


def decide(
    store: Store,
    names: Sequence[str],
    answer: str,
    gate: str | None,
    note: str | None,
    *,
    subject: str | None = None,
    go_on: bool = True,
    as_json: bool,
) -> None:
    check_encoding(note or "")
    _warn_of_settings()
    sessions, named = Sessions(store), transcripts.session_in(names)
    state = operating.decide(
        store, named, answer, _user(store), gate=gate, note=note, subject=subject
    )
    root = sessions.outermost(state).session
    if not go_on or sessions.is_held(root):
        actor = "The process that holds it" if sessions.is_held(root) else "`sfg reconcile`"
        assert state.turn is not None
        decided = [step for step in state.turn.calls if step.gate][-1]
        said = f"{transcripts.call_line(decided)}\n{actor} goes on with the turn."
        _report(sessions, state, said, as_json=as_json)
        return
    with Conversation.of(store, registry, root.id) as held:
        console = _Console(store, held, wait=False, as_json=as_json)
        console.take_turn(None)
    console.exit()


def stop(store: Store, names: Sequence[str], *, as_json: bool) -> None:
    sessions, named = Sessions(store), transcripts.session_in(names)
    was_busy = sessions.load(named).state.session.state != "open"
    state = operating.stop(store, named, _user(store))
    said = f"Stopped turn {state.session.turns}." if was_busy else f"{named} has no turn to stop."
    _report(sessions, state, said, as_json=as_json)


def settle(
    store: Store,
    names: Sequence[str],
    what: Literal["resend", "delivered"],
    number: int | None,
    *,
    as_json: bool,
) -> None:
    from sfg.controller.channels import courier

    sessions, named = Sessions(store), transcripts.session_in(names)
    turn = courier.order(store, named, number, Ordered(what, _user(store)))
    session = sessions.load(named).state.session
    is_owed = turn.number in session.owed
    said = transcripts.owed_line(named, turn) if is_owed else f"Turn {turn.number} is delivered."
    _report(sessions, SessionState(session, turn), said, as_json=as_json)
    if is_owed:
        raise typer.Exit(1)


def _report(sessions: Sessions, state: SessionState, said: str, *, as_json: bool) -> None:
    say_json(sessions.outcome(state)) if as_json else say(said)
