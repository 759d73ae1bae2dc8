"""Making a conversation's next commit. As in `writer`, no ref moves here."""

from datetime import datetime

from msgspec.structs import replace

from sfg.catalog.text import one_line
from sfg.gitstore.codec import encode_over
from sfg.gitstore.refs import Update
from sfg.gitstore.sessions.reader import Sessions, StoredSession, step_file, turn_folder
from sfg.gitstore.sessions.records import SessionState
from sfg.gitstore.store import Store
from sfg.gitstore.writer import Changes


class SessionWriter:
    def __init__(self, store: Store) -> None:
        self._sessions, self._objects = Sessions(store), store.objects

    def save(
        self,
        before: StoredSession | None,
        state: SessionState,
        subject: str,
        now: datetime,
        agent_json: bytes | None = None,
        files: Changes | None = None,
    ) -> Update:
        """Only the files that differ are written. The first commit has no parent."""
        tip, session = before.tip if before else None, state.session
        changes: Changes = {
            path: encode_over(self._objects.file(tip, path) if tip else None, record)
            for path, record in _changed(before.state if before else None, state).items()
        }
        if agent_json is not None:
            changes["agent.json"] = agent_json
        changes |= files or {}
        parents = []
        if before is not None:
            linked = _code_of(before.state) if before.state.turn else set()
            parents = [before.tip, *sorted(_code_of(state) - linked)]
        tree = self._objects.write_tree(changes, tip)
        commit = self._objects.write_commit(tree, parents, one_line(subject, 100), now)
        return Update(self._sessions.ref(session.id), tip, commit)


def _changed(before: SessionState | None, state: SessionState) -> dict[str, object]:
    records: dict[str, object] = {"session.json": state.session}
    turn, was = state.turn, before.turn if before else None
    if turn is not None and turn is not was:
        records[f"{turn_folder(turn.number)}/turn.json"] = replace(turn, steps=())
        kept = was.steps if was and was.number == turn.number else ()
        for index, step in enumerate(turn.steps):
            if index >= len(kept) or step is not kept[index]:
                records[step_file(turn.number, index)] = step
    return records


def _code_of(state: SessionState) -> set[str]:
    """The commits that must last as long as the session does."""
    named = (state.session.catalog_commit, state.session.code, state.turn and state.turn.base)
    return {commit for commit in named if isinstance(commit, str)}
