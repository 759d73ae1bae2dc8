"""Claude Code, through the Claude Agent SDK."""

import shlex
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import claude_agent_sdk as sdk

from sfg.catalog import limits
from sfg.controller.hosts import faults
from sfg.controller.hosts.program import unstartable
from sfg.controller.hosts.protocol import AttemptError, Calling, Host, Reason, Returned, Said, Used

_EDITS = ("Write", "Edit", "MultiEdit", "NotebookEdit")
# They wait for a person at a terminal, leave the worktree, or outlive the stage.
_UNFIT = (
    *("AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "EnterWorktree", "ExitWorktree"),
    *("CronCreate", "CronDelete", "CronList", "ScheduleWakeup", "RemoteTrigger", "Workflow"),
)
_OURS = "mcp__sfg__"
_STATUS = {"authentication_failed": 401, "billing_error": 402, "rate_limit": 429}


class Client(Host):
    session_files = "projects/*/*.jsonl"
    _client: sdk.ClaudeSDKClient | None = None

    def _options(self) -> sdk.ClaudeAgentOptions:
        attempt, endpoint = self.attempt, self.attempt.endpoint
        program, *arguments = attempt.tool_server
        env = {
            "CLAUDE_CONFIG_DIR": str(attempt.home),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
            # Or a turn would end while its sub-agents still work.
            "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
            "CLAUDE_CODE_MAX_RETRIES": "0",
            "ANTHROPIC_API_KEY": endpoint.key,
            "ANTHROPIC_BASE_URL": endpoint.base_url,
        }
        # Without `alwaysLoad` its tools hide behind a search.
        server: Any = {"command": program, "args": arguments, "alwaysLoad": True}
        options = sdk.ClaudeAgentOptions(
            cli_path=self._launcher() if attempt.command else None,
            cwd=attempt.worktree,
            model=endpoint.model,
            resume=attempt.session,
            env={**attempt.env, **{name: value for name, value in env.items() if value}},
            system_prompt={
                "type": "preset",
                "preset": "claude_code",
                "append": attempt.instructions,
            },
            mcp_servers={"sfg": server},
            strict_mcp_config=True,
            setting_sources=[],
            disallowed_tools=list(_UNFIT),
            # Only the hook grants anything, so a hook that fails lets nothing through.
            permission_mode="dontAsk",
            hooks={"PreToolUse": [sdk.HookMatcher(hooks=[self._permit])]},
            include_partial_messages=True,
            verbatim_prompts=True,
            max_buffer_size=limits.HOST_LINE_BYTES,
            stderr=lambda line: print(line, file=sys.stderr, flush=True),
        )
        if (chat := attempt.chat) is None:
            return options
        options = replace(options, tools=[], system_prompt=attempt.instructions)
        if chat.thinking == "off":
            return replace(options, thinking={"type": "disabled"})
        return replace(options, effort=chat.thinking)

    def _launcher(self) -> Path:
        """The SDK takes a program, and a command may have arguments too."""
        script = self.attempt.home / "launch"
        script.write_text(f'#!/bin/sh\nexec {shlex.join(self.attempt.command)} "$@"\n', "utf-8")
        script.chmod(0o700)
        return script

    async def _permit(self, call: Any, *_: object) -> Any:
        given, objection = call["tool_input"], None
        if self.attempt.chat and not call["tool_name"].startswith(_OURS):
            objection = "This agent has none of Claude Code's own tools."
        elif call["tool_name"] in _EDITS:
            path = given.get("file_path") or given["notebook_path"]
            objection = self.attempt.tools.objection(path)
        return {
            "hookSpecificOutput": {
                "hookEventName": "PreToolUse",
                "permissionDecision": "deny" if objection else "allow",
                "permissionDecisionReason": objection or "",
            }
        }

    async def turn(self, message: str) -> None:
        self._tokens: dict[str, Any] = {}
        self._counted: set[str | None] = set()
        self._status: int | None = None
        self._resets_at: float | None = None
        try:
            if self._client is None:
                self._client = sdk.ClaudeSDKClient(self._options())
                await self._client.connect()
            await self._client.query(message)
            async for event in self._client.receive_response():
                if isinstance(event, sdk.ResultMessage):
                    return self._conclude(event)
                self._hear(event)
        except sdk.CLINotFoundError as error:
            raise unstartable("claude", OSError(0, str(error))) from None
        except sdk.CLIJSONDecodeError as error:
            raise AttemptError(Reason.HOST_GARBLED, f"Claude Code: {error}") from None
        except sdk.ClaudeSDKError as error:
            raise AttemptError(Reason.HOST_CRASHED, f"Claude Code: {error}") from None
        raise AttemptError(Reason.HOST_CRASHED, "Claude Code ended before its turn did.")

    def _conclude(self, result: sdk.ResultMessage) -> None:
        """`subtype` says success even when the provider refused."""
        if result.is_error:
            said = result.result or " ".join(result.errors or [result.subtype])
            if result.subtype == "error_during_execution" and not result.num_turns:
                raise AttemptError(Reason.HOST_CRASHED, f"Claude Code: {said}")
            wait = self._resets_at and max(self._resets_at - time.time(), 1)
            raise faults.refusal(said, result.api_error_status or self._status, wait)

    def _hear(self, event: sdk.Message) -> None:
        report = self.attempt.report
        match event:
            case sdk.SystemMessage(subtype="init"):
                self.attempt.session = event.data["session_id"]
            case sdk.RateLimitEvent(rate_limit_info=limit) if limit.status == "rejected":
                self._resets_at = limit.resets_at
            case sdk.StreamEvent(parent_tool_use_id=None):
                self._count(event.event)
            case sdk.AssistantMessage(error=str(error)):
                self._status = _STATUS.get(error)
            case sdk.AssistantMessage():
                # A sub-agent's calls are not streamed.
                if event.parent_tool_use_id and event.message_id not in self._counted:
                    self._counted.add(event.message_id)
                    report(_used((event.usage or {}) | {"model": event.model}))
                for block in event.content:
                    if isinstance(block, sdk.TextBlock):
                        report(Said(block.text))
                    elif isinstance(block, sdk.ToolUseBlock) and not self._is_served(block.name):
                        report(Calling(block.id, block.name.removeprefix(_OURS), block.input))
            case sdk.UserMessage(content=list(blocks)):
                for result in (b for b in blocks if isinstance(b, sdk.ToolResultBlock)):
                    report(Returned(result.tool_use_id, _text(result), bool(result.is_error)))

    def _is_served(self, name: str) -> bool:
        """Whether the call will reach sfg's tools, which report themselves."""
        return any(name == _OURS + offer.name for offer in self.attempt.tools.offers())

    def _count(self, event: dict[str, Any]) -> None:
        """From the stream, because the result's totals take in the turns before a resume."""
        match event:
            case {"type": "message_start", "message": message}:
                self._tokens = message["usage"] | {"model": message["model"]}
            case {"type": "message_delta", "usage": dict(usage)}:
                self._tokens |= {kind: count for kind, count in usage.items() if count}
            case {"type": "message_stop"}:
                self.attempt.report(_used(self._tokens))
            case {"delta": {"type": "text_delta", "text": text}} if self.attempt.chat:
                self.attempt.chat.stream(text)
            case _:
                self.attempt.report(Said(""))

    async def close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            with suppress(sdk.ClaudeSDKError):  # It may have ended already.
                await client.interrupt()  # Or it would go on with a turn that was cut short.
            await client.disconnect()


def _used(tokens: dict[str, Any]) -> Used:
    def count(kind: str) -> int:
        return int(tokens.get(f"{kind}_tokens") or 0)

    cached = count("cache_read_input"), count("cache_creation_input")
    return Used(count("input") + sum(cached), count("output"), *cached, tokens.get("model"))


def _text(result: sdk.ToolResultBlock) -> str:
    if isinstance(result.content, list):
        return "\n".join(part.get("text", "") for part in result.content)
    return result.content or ""
