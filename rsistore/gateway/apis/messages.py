"""Anthropic's messages."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import msgspec

from rsistore.gateway import prices
from rsistore.gateway.apis.base import (
    CountReader,
    ModelRequest,
    ReplyReader,
    as_text,
    count,
    function_of,
    role_of,
    split_content,
    text,
    tiers_of,
)
from rsistore.gateway.failures import CallFailed
from rsistore.records.lenient import Json, at, objects_at
from rsistore.records.trajectories import Message, ToolCall

_FINISHES = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "tool_use": "tool_calls",
    "refusal": "content_filter",
}
_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_HOSTED = ("web_search", "web_fetch", "code_execution", "advisor", "mcp_toolset")
_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use")
_THOUGHTS = ("thinking", "redacted_thinking")
_READ = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_BILLED_APART = ("compaction", "advisor_message")
_LEAST_THINKING = 1024


class MessagesReader(ReplyReader):
    def __init__(self, request: ModelRequest) -> None:
        super().__init__(request)
        self._usage: Json = {}
        self._stop_reason = ""
        self._blocks: dict[int, Json] = {}
        self._deltas: dict[tuple[int, str], list[str]] = defaultdict(list)

    def read_whole(self, body: Json) -> None:
        self.note_error(body.get("error"))
        self._blocks = dict(enumerate(objects_at(body, "content")))
        self._note(body, body.get("usage"))
        self._end()

    def read_event(self, event: Json) -> bool:
        kind, index = event.get("type"), count(event, "index")
        if kind == "content_block_delta":
            for name in ("text", "thinking", "partial_json"):
                if piece := text(event, "delta", name):
                    self._deltas[index, name].append(piece)
        elif kind == "content_block_start" and isinstance(event.get("content_block"), dict):
            self._blocks[index] = event["content_block"]
        elif kind == "message_start":
            self._note(None, at(event, "message", "usage"))
        elif kind == "message_delta":
            self._note(event.get("delta"), event.get("usage"))
        elif kind == "message_stop":
            self._end()
        elif kind == "error":
            self.note_error(event.get("error") or event)
        return True

    def consumed(self) -> prices.Consumed | None:
        # What the provider spent on compacting the context, or on advice, is not in the totals.
        steps = [step for step in objects_at(self._usage, "iterations") if step.get("type") in _BILLED_APART]

        def total(*keys: str) -> int:
            return sum(count(usage, *keys) for usage in (self._usage, *steps))

        prompt = sum(map(total, _READ))
        if not (prompt and self._stop_reason):
            return None
        for_an_hour = total("cache_creation", "ephemeral_1h_input_tokens")
        written = max(total("cache_creation_input_tokens") - for_an_hour, 0)
        return prices.Consumed(
            prompt,
            total("output_tokens"),
            total("cache_read_input_tokens"),
            {prices.CACHE_WRITE: written, prices.HOUR_CACHE_WRITE: for_an_hour},
            total("server_tool_use", "web_search_requests"),
            tiers_of(self._usage),
        )

    def message(self) -> Message:
        blocks = {index: dict(block) for index, block in self._blocks.items()}
        for (index, name), pieces in self._deltas.items():
            if block := blocks.get(index):
                block["input" if name == "partial_json" else name] = text(block, name) + "".join(pieces)
        return _turn("assistant", list(blocks.values()))

    def _note(self, ending: Any, usage: Any) -> None:
        self._stop_reason = text(ending, "stop_reason") or self._stop_reason
        if isinstance(usage, dict):  # each count is a running total
            self._usage |= {key: value for key, value in usage.items() if value is not None}

    def _end(self) -> None:
        self.finish = _FINISHES.get(self._stop_reason, self._stop_reason) or None


class MessagesRequest(ModelRequest):
    api = "messages"
    reader: ClassVar[type[ReplyReader]] = MessagesReader
    stored_fields = ("container", "thread", "resumption")

    @classmethod
    def asking(cls, messages: Sequence[Mapping[str, str]], reply_tokens: int) -> "MessagesRequest":
        system = "\n\n".join(turn["content"] for turn in messages if turn["role"] == "system")
        fields = {
            "messages": [turn for turn in messages if turn["role"] != "system"],
            "max_tokens": reply_tokens,
        }
        return cls("messages", msgspec.json.encode(fields | ({"system": system} if system else {})))

    def read_messages(self) -> Iterator[Message]:
        if system := self.fields.get("system"):
            yield Message("system", split_content(system)[0])
        for turn in objects_at(self.fields, "messages"):
            if not (blocks := objects_at(turn, "content")):
                yield Message(role_of(turn), split_content(turn.get("content"))[0])
                continue
            yield from (_result(block) for block in blocks if block.get("type") == "tool_result")
            if rest := [block for block in blocks if block.get("type") != "tool_result"]:
                yield _turn(role_of(turn), rest)

    def tools(self) -> list[Json]:
        tools = objects_at(self.fields, "tools")
        return [function_of(tool, "input_schema") if "input_schema" in tool else tool for tool in tools]

    def hosted_tools(self) -> list[int | None]:
        tools = [tool for tool in objects_at(self.fields, "tools") if text(tool, "type").startswith(_HOSTED)]
        return [count(tool, "max_uses") or None for tool in (*tools, *objects_at(self.fields, "mcp_servers"))]

    def reply_tokens(self) -> int | None:
        return count(self.fields, "max_tokens") or None

    def reasons(self) -> bool:
        return at(self.fields, "thinking", "type") not in (None, "disabled")

    def limited(self, tokens: int, modern: bool) -> Json:
        """Thinking is part of the reply, and the API refuses a budget for it that the limit cannot hold."""
        if count(self.fields, "thinking", "budget_tokens") < tokens:
            return {"max_tokens": tokens}
        if tokens <= _LEAST_THINKING:
            summary = f"a request that thinks needs a `max_tokens` above {_LEAST_THINKING:,} in rsis.toml"
            raise CallFailed("unserved", 400, summary)
        return {"max_tokens": tokens, "thinking": self.fields["thinking"] | {"budget_tokens": tokens - 1}}

    @staticmethod
    def error(failure: CallFailed) -> Json:
        kind = _ERROR_TYPES.get(
            failure.status, "api_error" if failure.status >= 500 else "invalid_request_error"
        )
        return {"type": "error", "error": {"type": kind, "message": str(failure)}}


class MessagesCount(MessagesRequest):
    reader, free, generates = CountReader, True, False


def _turn(role: str, blocks: list[Json]) -> Message:
    said, others = split_content(
        [block for block in blocks if block.get("type") not in (*_CALLS, *_THOUGHTS)]
    )
    calls = tuple(
        ToolCall(text(block, "id"), text(block, "name"), as_text(block.get("input") or {}))
        for block in blocks
        if block.get("type") in _CALLS
    )
    return Message(
        role, said, "".join(text(block, "thinking") for block in blocks), calls, other_parts=others
    )


def _result(block: Json) -> Message:
    said, others = split_content(block.get("content"))
    return Message("tool", said, "", (), text(block, "tool_use_id"), block.get("is_error") is True, others)
