"""How a conversation tells whoever holds it what is going on. By default, nobody is told."""

from sfg.gitstore.sessions.records import ToolStep


class Listener:
    def text(self, piece: str) -> None:
        """Some of what the agent says. It has passed the guardrails, and is redacted."""

    def called(self, step: ToolStep) -> None:
        """A tool call has ended, one way or another."""

    def notice(self, text: str) -> None:
        """Something that a person should know, and that stops nothing."""
