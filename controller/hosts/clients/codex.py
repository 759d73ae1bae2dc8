"""OpenAI's Codex CLI, as `codex exec --json`."""

from collections.abc import Mapping, Sequence
from typing import Any

import tomli_w

from sfg.controller.hosts.program import TOOL_SECONDS, ProgramHost, Record
from sfg.controller.hosts.protocol import Calling, Returned, Said, Used

_KEY = "SFG_CODEX_KEY"
_UNWANTED = ("plugins", "apps", "shell_snapshot", "enable_request_compression")


class Client(ProgramHost):
    session_files = "sessions/**/rollout-*.jsonl"
    _model: str | None = None
    _total: object = None

    async def open(self) -> None:
        attempt, endpoint = self.attempt, self.attempt.endpoint
        provider: dict[str, Any] = {
            "name": "OpenAI" if endpoint.provider == "openai" else str(endpoint.provider),
            "wire_api": "responses",
            "request_max_retries": 0,
            "stream_max_retries": 0,
            **({"base_url": endpoint.base_url} if endpoint.base_url else {}),
            **({"env_key": _KEY} if endpoint.key else {"requires_openai_auth": True}),
        }
        server = {
            "command": attempt.tool_server[0],
            "args": list(attempt.tool_server[1:]),
            "tool_timeout_sec": TOOL_SECONDS,
            # Without these three, its tools come late, are cancelled, or hide behind a search.
            "required": True,
            "default_tools_approval_mode": "approve",
            "omit_tools_from": ["deferred", "code_mode"],
        }
        config = {
            **({"model": endpoint.model} if endpoint.model else {}),
            "model_provider": "sfg",
            "model_providers": {"sfg": provider},
            "mcp_servers": {"sfg": server},
            "developer_instructions": attempt.instructions,
            "project_doc_max_bytes": 0,
            "approval_policy": "never",
            # Its own sandbox cannot start inside sfg's.
            "sandbox_mode": "danger-full-access",
            "shell_environment_policy": {"ignore_default_excludes": True, "exclude": [_KEY]},
            "allow_login_shell": False,
            "cli_auth_credentials_store": "file",
            "check_for_update_on_startup": False,
            "analytics": {"enabled": False},
            "features": dict.fromkeys(_UNWANTED, False),
        }
        self.write("config.toml", tomli_w.dumps(config))

    def launch(self, message: str) -> tuple[Sequence[str], Mapping[str, str]]:
        attempt = self.attempt
        resume = ["resume", attempt.session] if attempt.session else []
        arguments = ["exec", "--json", "--skip-git-repo-check", "-C", str(attempt.worktree)]
        key = {_KEY: attempt.endpoint.key} if attempt.endpoint.key else {}
        return [*arguments, *resume, "-"], {"CODEX_HOME": str(attempt.home), **key}

    def hear(self, event: Record) -> None:
        match event:
            case {"type": "thread.started", "thread_id": str(session)}:
                self.attempt.session = session
            case {"type": "item.completed", "item": {"type": "agent_message", "text": text}}:
                self.attempt.report(Said(text))
            case {"type": step, "item": {"type": "command_execution" | "file_change"} as item}:
                self._hear_of_tool(step, item)
            case {"type": "turn.completed"}:
                self.finished = True
            case {"type": "turn.failed", "error": {"message": message}}:
                self.failure = message

    def _hear_of_tool(self, step: str, item: Record) -> None:
        if step == "item.started":
            name = "shell" if "command" in item else "apply_patch"
            self.attempt.report(Calling(item["id"], name, item.get("command") or item["changes"]))
        elif step == "item.completed":
            output = str(item.get("aggregated_output", item["status"]))
            self.attempt.report(Returned(item["id"], output, item["status"] == "failed"))

    def account(self, record: Record) -> Used | None:
        """Its events give usage only as a sum over all turns. Its session has each call's."""
        match record:
            case {"type": "turn_context", "payload": {"model": str(model)}}:
                self._model = model
            # A count is repeated when only the rate limits have changed.
            case {"payload": {"type": "token_count", "info": {"last_token_usage": last} as info}}:
                total = info["total_token_usage"]
                is_new, self._total = total != self._total, total
                tokens = last["input_tokens"], last["output_tokens"], last["cached_input_tokens"]
                return Used(*tokens, model=self._model) if is_new else None
        return None
