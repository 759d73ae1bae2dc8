"""What each server does once, and its forks therefore need not."""

import asyncio
import json
import pkgutil
from importlib import import_module

from sfg.catalog.model import Model

_PARTS = ("engine", "operations", "hosts", "agents", "evals", "github", "devteam", "cli")
_COMMANDS = ("catalog", "gitstore", "reconcilers", *(f"controller.{part}" for part in _PARTS))
_SERVICES = ("service", "ingress", "channels", "sources", "notifications", "mcp_server")
_SELDOM_NEEDED = ("cli.verbs.web", "engine.temporal", "hosts.clients")


def preload(server):
    for package in _COMMANDS:
        _import_whole(f"sfg.{package}")
    import_module("detect_secrets.plugins.base")
    if server == "services":
        for package in ("web", *(f"controller.{part}" for part in _SERVICES)):
            _import_whole(f"sfg.{package}")
    if server == "helpers":
        _import_whole("sfg.controller.tools")
        asyncio.run(_rehearse_a_model_call())
    models = [Model]
    for model in models:
        model.model_rebuild()
        models += model.__subclasses__()


def _import_whole(name):
    module = import_module(name)
    for part in pkgutil.iter_modules(getattr(module, "__path__", ()), f"{name}."):
        if not part.name.endswith(_SELDOM_NEEDED):
            _import_whole(part.name)


async def _rehearse_a_model_call():
    """The libraries import and build much at their first use, here with a canned reply."""
    import httpx2
    from pydantic_ai import direct, messages
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    import_module("sfg.controller.hosts.clients.builtin")
    call = {"index": 0, "id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    said = {"role": "assistant", "content": "Hello", "tool_calls": [call]}
    reply = {
        "id": "r",
        "object": "chat.completion",
        "created": 1,
        "model": "m",
        "choices": [{"index": 0, "message": said, "delta": said, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
    }
    replies = [
        httpx2.Response(200, json=reply),
        httpx2.Response(200, text=f"data: {json.dumps(reply)}\n\ndata: [DONE]\n\n"),
    ]
    http = httpx2.AsyncClient(transport=httpx2.MockTransport(lambda _: replies.pop(0)))
    provider = OpenAIProvider(api_key="none", base_url="http://127.0.0.1", http_client=http)
    model = OpenAIChatModel("m", provider=provider)
    asked = [messages.ModelRequest.user_text_prompt("Hello")]
    messages.ModelMessagesTypeAdapter.dump_json([await direct.model_request(model, asked)])
    async with direct.model_request_stream(model, asked) as stream:
        async for _ in stream:
            pass
