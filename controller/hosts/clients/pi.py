"""The Pi coding agent, as `pi -p --mode json`."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from sfg.catalog.providers import WELL_KNOWN
from sfg.controller.engine.attempts import logins
from sfg.controller.hosts.program import TOOL_SECONDS, ProgramHost, Record
from sfg.controller.hosts.protocol import Calling, Returned, Said, Used

_KEY = "SFG_PI_KEY"
_SESSION = "stage/session.jsonl"  # Pi moves away any that lie at the top of its folder.
_APIS = {
    "anthropic": "anthropic-messages",
    "google": "google-generative-ai",
    "openai-chat": "openai-completions",
    "openai-responses": "openai-responses",
    "openrouter": "openai-completions",
}
_GUARD = """\
import { spawnSync } from "node:child_process";
const [program, ...rest] = %s;
export default (pi) => pi.on("tool_call", (call) => {
  if (call.toolName !== "write" && call.toolName !== "edit") return;
  const path = String(call.input.path).replace(/^@/, "");
  const asked = spawnSync(program, rest, { input: JSON.stringify({ tool_input: { path } }) });
  if (asked.status !== 0) return { block: true, reason: String(asked.stderr) };
});
"""


class Client(ProgramHost):
    session_files = _SESSION

    async def open(self) -> None:
        attempt, home = self.attempt, self.attempt.home
        program, *arguments = attempt.tool_server
        server = {
            "command": program,
            "args": arguments,
            "exposure": "direct",
            "timeout": TOOL_SECONDS,
        }
        self.write("mcp.json", {"mcpServers": {"sfg": server}})
        (home / _SESSION).parent.mkdir(exist_ok=True)
        self.write("instructions.md", attempt.instructions)
        self.write("guard.mjs", _GUARD % json.dumps(list(attempt.guard)))
        if provider := self._provider():
            self.write("models.json", {"providers": {attempt.endpoint.provider: provider}})
        # Of the user's settings only the choice of model is wanted, and none of their packages.
        own = logins.document(home / "settings.json")
        chosen = {key: value for key, value in own.items() if key.startswith("default")}
        self.write("settings.json", chosen | {"retry": {"enabled": False}})
        if attempt.session:
            # It would go on in the folder that the session began in.
            header, rest = (home / _SESSION).read_text("utf-8").split("\n", 1)
            moved = json.loads(header) | {"cwd": str(attempt.worktree)}
            self.write(_SESSION, f"{json.dumps(moved)}\n{rest}")

    def _provider(self) -> dict[str, Any]:
        endpoint = self.attempt.endpoint
        provider: dict[str, Any] = {"apiKey": f"${_KEY}"} if endpoint.key else {}
        if endpoint.base_url:
            version = "/v1beta" if endpoint.api == "google" else ""
            provider["baseUrl"] = endpoint.base_url.rstrip("/") + version
        if endpoint.api and endpoint.provider not in WELL_KNOWN:
            provider |= {"api": _APIS[endpoint.api], "models": [{"id": endpoint.model}]}
        return provider

    def launch(self, message: str) -> tuple[Sequence[str], Mapping[str, str]]:
        endpoint, home = self.attempt.endpoint, self.attempt.home
        arguments = [
            *("--print", "--mode", "json", "--offline", "--no-approve"),
            *("--no-context-files", "--no-skills", "--no-prompt-templates"),
            *("--session", str(home / _SESSION), "--extension", str(home / "guard.mjs")),
            *("--append-system-prompt", str(home / "instructions.md")),
            *(["--model", f"{endpoint.provider}/{endpoint.model}"] if endpoint.model else []),
        ]
        key = {_KEY: endpoint.key} if endpoint.key else {}
        return arguments, {"PI_CODING_AGENT_DIR": str(home), "PI_TELEMETRY": "0", **key}

    def hear(self, event: Record) -> None:
        report = self.attempt.report
        match event:
            case {"type": "session", "id": str(session)}:
                self.attempt.session = session
            case {"type": "message_update"}:
                report(Said(""))
            case {"type": "message_end", "message": {"role": "assistant"} as message}:
                self._hear_from_model(message)
            case {"type": "tool_execution_start", "toolName": str(name)}:
                if not name.startswith("mcp__sfg__"):
                    report(Calling(event["toolCallId"], name, event.get("args")))
            case {"type": "tool_execution_end", "result": result}:
                report(Returned(event["toolCallId"], _text(result), event["isError"]))
            case {"type": "agent_settled"}:
                self.finished = True

    def _hear_from_model(self, message: Record) -> None:
        """It exits with 0 whatever happens. Only its last message tells of a failure."""
        failed = message["stopReason"] in ("error", "aborted")
        self.failure = message.get("errorMessage", "aborted") if failed else None
        usage = message["usage"]
        cached = usage["cacheRead"], usage["cacheWrite"]
        if usage["totalTokens"] or not failed:
            used = Used(usage["input"] + sum(cached), usage["output"], *cached, message["model"])
            if self._chose_a_key(message["provider"]):
                used = used._replace(usd=usage["cost"]["total"] or None)
            self.attempt.report(used)
        self.attempt.report(Said(_text(message)))

    def _chose_a_key(self, provider: str) -> bool:
        """Left to choose a model, it may take any key that it finds, and that costs money."""
        attempt, usual = self.attempt, WELL_KNOWN.get(provider)
        is_logged_in = provider in logins.document(attempt.home / "auth.json")
        if usual is None or attempt.endpoint.key or is_logged_in:
            return False
        return any(attempt.env.get(name) for name in usual.key_envs)


def _text(holder: Record) -> str:
    return "\n".join(part["text"] for part in holder.get("content", ()) if part["type"] == "text")
