"""The builtin host: ask the model, run the tools that it calls, and again."""

import json
from collections.abc import Iterable
from dataclasses import replace

from pydantic import ValidationError
from pydantic_ai import exceptions, messages
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from sfg.controller.hosts.clients import models
from sfg.controller.hosts.prompt import REMINDER
from sfg.controller.hosts.protocol import GO_ON, AttemptError, Chat, Host, Reason, Said
from sfg.controller.tools.stage import UNANSWERED
from sfg.reconcilers.turn.recall import Line


class Client(Host):
    session_files = "messages.jsonl"
    has_coding_tools = uses_tool_server = False

    async def open(self) -> None:
        attempt = self.attempt
        self._model, self._file = models.connect(attempt.endpoint), attempt.home / "messages.jsonl"
        self._parameters = ModelRequestParameters(
            function_tools=[
                ToolDefinition(
                    name=name, description=description, parameters_json_schema=schema, strict=False
                )
                for name, description, schema in attempt.tools.offers()
            ]
        )
        self._history = self._load() if attempt.session else []
        if attempt.chat:
            self._history = _recalled(attempt.chat.past, attempt.instructions)
        self._is_resumed = True

    async def turn(self, message: str) -> None:
        attempt = self.attempt
        attempt.session = "builtin"
        if message != GO_ON:
            self._is_resumed = False
            self._add([*self._unsent(), messages.UserPromptPart(message)])
        while not attempt.tools.context.is_over:
            await attempt.checkpoint()
            # A weak model can often make the call that it was reminded of, if it has no choice.
            response = await self._ask(must_call=message == REMINDER)
            message = GO_ON
            if not response.tool_calls:
                self._save()
                return
            self._add([await self._call(call) for call in response.tool_calls])

    def _unsent(self) -> list[messages.ModelRequestPart]:
        """The results that the model has not seen, with the answer in its question's place."""
        if not self._history or not isinstance(last := self._history[-1], messages.ModelRequest):
            return []
        self._history.pop()
        for part in last.parts:
            if isinstance(part, messages.ToolReturnPart) and part.content == UNANSWERED:
                reply = self.attempt.reply or "No answer came before the run stopped. Ask again."
                part.content = json.dumps(reply, ensure_ascii=False)
        return list(last.parts)

    async def _ask(self, *, must_call: bool) -> messages.ModelResponse:
        parameters = replace(self._parameters, allow_text_output=not must_call)
        try:
            if chat := self.attempt.chat:
                response = await self._stream(chat)
            else:
                response = await model_request(
                    self._model,
                    self._history,
                    model_settings={"max_retries": 0},
                    model_request_parameters=parameters,
                )
        except (exceptions.AgentRunError, exceptions.UserError) as error:
            raise models.classify(error) from None
        self.attempt.report(Said(response.text or ""))
        self.attempt.report(models.used_by(response, self.attempt.endpoint))
        self._history.append(response)
        return response

    async def _stream(self, chat: Chat) -> messages.ModelResponse:
        # Anthropic wants the thinking of an unfinished turn back, and a transcript has none.
        must_not = self._is_resumed and self.attempt.endpoint.api == "anthropic"
        async with model_request_stream(
            self._model,
            self._history,
            model_settings={
                "max_retries": 0,
                "thinking": False if must_not or chat.thinking == "off" else chat.thinking,
            },
            model_request_parameters=self._parameters,
        ) as stream:
            async for event in stream:
                match event:
                    case (
                        messages.PartStartEvent(part=messages.TextPart(content=text))
                        | messages.PartDeltaEvent(delta=messages.TextPartDelta(content_delta=text))
                    ):
                        chat.stream(text)
                    case _:
                        chat.stream("")
            response = stream.get()
        for part in (part for part in response.parts if isinstance(part, messages.TextPart)):
            part.content = part.content.encode(errors="replace").decode()
        return response

    async def _call(self, call: messages.ToolCallPart) -> messages.ToolReturnPart:
        text, failed = await self.attempt.tools.call(call.tool_name, call.args_as_dict())
        result = f"Error: {text}" if failed else text
        return messages.ToolReturnPart(call.tool_name, result, call.tool_call_id)

    def _add(self, parts: list[messages.ModelRequestPart]) -> None:
        self._history.append(messages.ModelRequest(parts, instructions=self.attempt.instructions))
        self._save()

    def _load(self) -> list[messages.ModelMessage]:
        listed = b"[%b]" % b",".join(self._file.read_bytes().splitlines())
        try:
            return messages.ModelMessagesTypeAdapter.validate_json(listed)
        except ValidationError:
            message = "This version of pydantic-ai cannot read the session."
            raise AttemptError(Reason.HOST_CRASHED, message) from None

    def _save(self) -> None:
        if self.attempt.chat:
            return  # Its transcript is in git, and a session is rebuilt from that.
        lists = (messages.ModelMessagesTypeAdapter.dump_json([m]) for m in self._history)
        self._file.write_bytes(b"".join(listed[1:-1] + b"\n" for listed in lists))


def _recalled(past: Iterable[Line], instructions: str) -> list[messages.ModelMessage]:
    history: list[messages.ModelMessage] = []

    def add(part: messages.ModelResponsePart) -> None:
        """Some providers refuse two responses in a row."""
        if history and isinstance(last := history[-1], messages.ModelResponse):
            last.parts = [*last.parts, part]
        else:
            history.append(messages.ModelResponse([part]))

    for number, line in enumerate(past):
        if line.role == "user":
            history.append(
                messages.ModelRequest.user_text_prompt(line.text, instructions=instructions)
            )
        elif line.call is None:
            add(messages.TextPart(line.text))
        else:
            name, call_id = line.call.name, f"past{number:05d}"
            add(messages.ToolCallPart(name, line.call.arguments, call_id))
            result = messages.ToolReturnPart(name, line.text, call_id)
            history.append(messages.ModelRequest([result], instructions=instructions))
    return history
