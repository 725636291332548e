"""OpenAI's chat completions."""

import secrets
import time
from collections.abc import Iterator

import msgspec

from rsistore.gateway.apis.base import Exchange, event
from rsistore.gateway.chat import Chat, ChatAnswer, Fields, Json

_DELTA_FIELDS = ("role", "content", "tool_calls", "reasoning_content", "thinking_blocks")


class _Streaming(Fields):
    stream_options: Json | None = None


class Completions(Exchange):
    api = "chat"

    def read(self, body: bytes) -> Chat:
        chat = msgspec.json.decode(body, type=Chat)
        self._options = msgspec.json.decode(body, type=_Streaming).stream_options or {}
        self._head = {
            "id": f"chatcmpl-{secrets.token_hex(12)}",
            "created": int(time.time()),
            "model": chat.model or "",
        }
        return chat

    def whole(self, answer: ChatAnswer) -> Json:
        message = {"content": None} | msgspec.to_builtins(answer.turn)
        choice = {"index": 0, "message": message, "finish_reason": answer.finish, "logprobs": answer.logprobs}
        return self._head | {"object": "chat.completion", "choices": [choice], "usage": _usage(answer)}

    def events(self, delta: Json) -> Iterator[bytes]:
        if delta := {name: delta[name] for name in _DELTA_FIELDS if name in delta}:
            yield self._chunk(choices=[{"index": 0, "delta": delta, "finish_reason": None}])

    def last_events(self, answer: ChatAnswer) -> Iterator[bytes]:
        yield self._chunk(choices=[{"index": 0, "delta": {}, "finish_reason": answer.finish}])
        if self._options.get("include_usage") and (usage := _usage(answer)):
            yield self._chunk(choices=[], usage=usage)
        yield b"data: [DONE]\n\n"

    def _chunk(self, **fields: object) -> bytes:
        return event(self._head | {"object": "chat.completion.chunk"} | fields)


def _usage(answer: ChatAnswer) -> Json | None:
    usage = answer.usage
    if usage.input_tokens is None or usage.output_tokens is None:
        return None
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens or 0},
    }
