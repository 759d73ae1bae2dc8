"""Writing an agent's file: anew, or with one line changed."""

import yaml

from sfg.catalog.agent import Agent
from sfg.catalog.agent_rules import parse_agent
from sfg.catalog.document import Scalar
from sfg.catalog.switching import switched


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        # PyYAML quotes what YAML 1.1 would misread. `1e3` is a number only in 1.2.
        quote = None if Scalar.plain(text).value == text else "'"
        # Only double quotes keep these as they are, and not as line breaks.
        is_odd = not {"\x85", "\u2028", "\u2029"}.isdisjoint(text)
        style = '"' if is_odd else "|" if "\n" in text else quote
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)


_Dumper.add_representer(str, _Dumper.represent_text)


def as_yaml(agent: Agent) -> bytes:
    text = yaml.dump(agent.written(), None, _Dumper, sort_keys=False, allow_unicode=True, width=100)
    return text.encode()


def with_enabled(path: str, content: bytes, enabled: bool) -> bytes:
    """A valid file with `enabled` set. It is written anew only if no one line can do that."""
    agent = parse_agent(path, content)[0]
    assert agent is not None
    if agent.enabled == enabled:
        return content
    return switched(path, content, enabled) or as_yaml(
        Agent.model_validate(agent.written() | {"enabled": enabled})
    )
