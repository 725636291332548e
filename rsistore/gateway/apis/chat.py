"""OpenAI's chat completions."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from rsistore.gateway import prices
from rsistore.gateway.apis.base import (
    ModelRequest,
    ReplyReader,
    as_text,
    count,
    function_of,
    how_many,
    role_of,
    split_content,
    text,
    tiers_of,
)
from rsistore.records.lenient import Json, at, count_at, objects_at, text_at
from rsistore.records.trajectories import Message, ToolCall

_LIMITS = ("max_completion_tokens", "max_tokens")
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource")  # OpenRouter's, vLLM's and DeepSeek's


class ChatReader(ReplyReader):
    """Of several choices, the first is recorded and all are paid for."""

    def __init__(self, request: ModelRequest) -> None:
        super().__init__(request)
        self._counted: Json = {}
        self._finishes: dict[int, str] = {}
        self._whole: Message | None = None
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._calls: dict[int, list[str]] = defaultdict(lambda: ["", "", ""])  # id, name, arguments

    def read_whole(self, body: Json) -> None:
        self._read(body)
        choices = objects_at(body, "choices")
        if choices and isinstance(choices[0].get("message"), dict):
            self._whole = _message(choices[0]["message"] | {"role": "assistant"})
            self.finish = self._finishes.get(0, "stop")

    def read_event(self, event: Json) -> bool:
        self._read(event)
        for choice in objects_at(event, "choices"):
            if not choice.get("index"):
                self._extend(choice.get("delta"))
        # The count that the gateway asked for is kept from a caller that would not expect it.
        return bool(event.get("choices") or not event.get("usage") or _wants_usage(self.request.fields))

    def consumed(self) -> prices.Consumed | None:
        searches = int("web_search_options" in self.request.fields)
        return openai_usage(self._counted, "prompt_tokens", "completion_tokens", searches)

    def message(self) -> Message:
        calls = tuple(ToolCall(*call) for call in self._calls.values())
        return self._whole or Message("assistant", "".join(self._text), "".join(self._reasoning), calls)

    def _read(self, body: Json) -> None:
        self.note_error(body.get("error"))
        for choice in objects_at(body, "choices"):
            if (finish := text(choice, "finish_reason")) in _BROKEN_OFF:
                self.note_error(choice.get("error") or self.error or f"the reply ended with {finish!r}")
            elif finish:
                self._finishes[count(choice, "index")] = finish
                self.finish = self._finishes.get(0)
        if body.get("usage") and (self.finish or not self.request.stream or not body.get("choices")):
            self._counted = body

    def _extend(self, delta: Any) -> None:
        self._text.append(text(delta, "content") or text(delta, "refusal"))
        self._reasoning.append(_reasoning(delta))
        for piece in objects_at(delta, "tool_calls"):
            call = self._calls[count(piece, "index")]
            call[0] = call[0] or text(piece, "id")
            call[1] = call[1] or text(piece, "function", "name")
            call[2] += text(piece, "function", "arguments")


class ChatRequest(ModelRequest):
    api = "chat"
    reader = ChatReader

    @classmethod
    def asking(cls, messages: Sequence[Mapping[str, str]], reply_tokens: int) -> "ChatRequest":
        return cls("chat/completions", msgspec.json.encode({"messages": messages}))

    def read_messages(self) -> Iterator[Message]:
        return map(_message, objects_at(self.fields, "messages"))

    def tools(self) -> list[Json]:
        tools = objects_at(self.fields, "tools")
        return [function_of(tool["function"]) if "function" in tool else tool for tool in tools]

    def hosted_tools(self) -> list[int | None]:
        """OpenAI's search, then OpenRouter's and xAI's, and the tools of Groq and others."""
        searches = filter(self.fields.get, ("plugins", "search_parameters"))
        tools = (
            tool for tool in objects_at(self.fields, "tools") if not tool.keys() & {"function", "custom"}
        )
        once: list[int | None] = [1] if "web_search_options" in self.fields else []
        return once + [None for _ in (*searches, *tools)]

    def reply_tokens(self) -> int | None:
        return max(count(self.fields, name) for name in _LIMITS) or None

    def choices(self) -> int:
        return max(how_many(self.fields.get("n")), how_many(self.fields.get("best_of")))

    def reasons(self) -> bool:
        return at(self.fields, "thinking", "type") in ("enabled", "adaptive")

    def limited(self, tokens: int, modern: bool) -> Json:
        # OpenAI's reasoning models refuse the older name, and many other servers ignore the newer.
        named = [name for name in _LIMITS if self.fields.get(name) is not None]
        return dict.fromkeys(named or [_LIMITS[not modern]], tokens)

    def addressed(self, model_id: str) -> tuple[str, Json]:
        changes: Json = {"model": model_id}
        if self.stream and not _wants_usage(self.fields):  # or else the stream would carry no count
            options = self.fields.get("stream_options")
            changes["stream_options"] = (options if isinstance(options, dict) else {}) | {
                "include_usage": True
            }
        return self.path, changes


def openai_usage(body: Json, read: str, wrote: str, searches: int = 0) -> prices.Consumed | None:
    """`read` and `wrote` name the two counts, which differ between OpenAI's APIs."""
    usage = body.get("usage")
    prompt, reply = count(usage, read), count_at(usage, wrote)
    if not prompt or (reply is None and at(usage, wrote) is not None):  # no real prompt has no tokens
        return None
    unlisted = max(count(usage, "total_tokens") - prompt - (reply or 0), 0)  # some leave reasoning out
    inputs, outputs = at(usage, f"{read}_details"), at(usage, f"{wrote}_details")
    written = count(inputs, "cache_write_tokens") or count(usage, "cache_creation_input_tokens")
    for_half_a_day = count(inputs, "cache_write_tokens_details", "ttl_12h_tokens")
    parts = {
        prices.CACHE_WRITE: max(written - for_half_a_day, 0),
        prices.HALF_DAY_CACHE_WRITE: for_half_a_day,
        prices.AUDIO_INPUT: count(inputs, "audio_tokens"),
        prices.REASONING: count(outputs, "reasoning_tokens") or unlisted,
        prices.AUDIO_OUTPUT: count(outputs, "audio_tokens"),
    }
    cached = count_at(inputs, "cached_tokens")
    output = (reply or 0) + unlisted
    return prices.Consumed(prompt, output, cached and min(cached, prompt), parts, searches, tiers_of(body))


def _wants_usage(fields: Json) -> bool:
    return at(fields, "stream_options", "include_usage") is True


def _reasoning(turn: Any) -> str:
    return text(turn, "reasoning_content") or text(turn, "reasoning")


def _message(turn: Json) -> Message:
    said, others = split_content(turn.get("content") or turn.get("refusal"))
    calls = tuple(map(_tool_call, objects_at(turn, "tool_calls")))
    answers = text_at(turn, "tool_call_id")
    return Message(role_of(turn), said, _reasoning(turn), calls, answers, other_parts=others)


def _tool_call(call: Json) -> ToolCall:
    used = call.get("function") or call.get("custom")
    arguments = at(used, "arguments") or at(used, "input") or ""
    return ToolCall(text(call, "id"), text(used, "name"), as_text(arguments))
