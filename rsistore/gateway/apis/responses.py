"""OpenAI's Responses."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import ClassVar

import msgspec

from rsistore.gateway.apis.base import (
    CountReader,
    ModelRequest,
    ReplyReader,
    as_text,
    count,
    event_bytes,
    function_of,
    merged,
    role_of,
    split_content,
    text,
)
from rsistore.gateway.apis.chat import openai_usage
from rsistore.gateway.failures import CallFailed
from rsistore.gateway.prices import Consumed
from rsistore.records.lenient import Json, at, objects_at
from rsistore.records.trajectories import Message, ToolCall

_HOSTED = ("web_search", "file_search", "code_interpreter", "image_generation", "mcp")
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")
_SHORTEST_REPLY = 16  # the API refuses a lower limit


class ResponsesReader(ReplyReader):
    def __init__(self, request: ModelRequest) -> None:
        super().__init__(request)
        self._response: Json = {}
        self.items: list[Json] = []

    def read_whole(self, body: Json) -> None:
        self._response, self.id = body, text(body, "id")
        self.items = objects_at(body, "output") or self.items
        status = body.get("status") or ("completed" if "output" in body else None)
        self.note_error(body.get("error") or (status in ("failed", "cancelled") and f"the response {status}"))
        if status == "incomplete":
            reason = text(body, "incomplete_details", "reason") or "incomplete"
            self.finish = "length" if reason == "max_output_tokens" else reason
        elif status == "completed":
            self.finish = "tool_calls" if self.message().tool_calls else "stop"

    def read_event(self, event: Json) -> bool:
        kind = event.get("type")
        if kind in _ENDINGS and isinstance(response := event.get("response"), dict):
            self.read_whole({"status": kind.removeprefix("response.")} | response)
        elif kind == "response.output_item.done" and isinstance(event.get("item"), dict):
            self.items.append(event["item"])
        elif kind == "error" or (kind is None and "error" in event):
            self.note_error(event.get("error") or event)
        return True

    def consumed(self) -> Consumed | None:
        searches = sum(item.get("type") in ("web_search_call", "file_search_call") for item in self.items)
        return openai_usage(self._response, "input_tokens", "output_tokens", searches)

    def message(self) -> Message:
        return merged(map(_piece, self.items))


class ResponsesRequest(ModelRequest):
    api = "responses"
    reader: ClassVar[type[ReplyReader]] = ResponsesReader
    stored_fields = ("previous_response_id", "conversation", "prompt")

    @classmethod
    def asking(cls, messages: Sequence[Mapping[str, str]], reply_tokens: int) -> "ResponsesRequest":
        return cls("responses", msgspec.json.encode({"input": messages}))

    def items(self) -> list[Json]:
        given = self.fields.get("input")
        return [{"role": "user", "content": given}] if isinstance(given, str) else objects_at(given)

    def read_messages(self) -> Iterator[Message]:
        if instructions := text(self.fields, "instructions"):
            yield Message("system", instructions)
        # The API splits one reply into items: reasoning, then text, then calls. They become one turn again.
        for replied, group in groupby(map(_piece, self.items()), lambda piece: piece.role == "assistant"):
            pieces = list(group)
            yield from [merged(pieces)] if replied else pieces

    def tools(self) -> list[Json]:
        tools = objects_at(self.fields, "tools")
        return [function_of(tool) if tool.get("type") == "function" else tool for tool in tools]

    def hosted_tools(self) -> list[int | None]:
        added = (tool for item in self.items() for tool in objects_at(item, "tools"))
        hosted = _any_hosted([*objects_at(self.fields, "tools"), *added])
        return [count(self.fields, "max_tool_calls") or None] if hosted else []

    def reply_tokens(self) -> int | None:
        return count(self.fields, "max_output_tokens") or None

    def reasons(self) -> bool:
        return at(self.fields, "reasoning", "effort") not in (None, "none")

    def limited(self, tokens: int, modern: bool) -> Json:
        return {"max_output_tokens": max(tokens, _SHORTEST_REPLY) if modern else tokens}

    @classmethod
    def error_event(cls, failure: CallFailed) -> bytes:
        # The API documents the fields at the top, and OpenAI's client raises only for those under `error`.
        error = cls.error(failure)
        return event_bytes(error["error"] | {"type": "error", "sequence_number": 0} | error)


class CompactionRequest(ResponsesRequest):
    """It takes neither a limit nor a temperature."""

    def limited(self, tokens: int, modern: bool) -> Json:
        return {}

    def reasons(self) -> bool:
        return True


class ResponsesCount(ResponsesRequest):
    reader, free, generates = CountReader, True, False


def _any_hosted(tools: Iterable[Json]) -> bool:
    return any(text(tool, "type").startswith(_HOSTED) for tool in tools)


def _piece(item: Json) -> Message:
    kind = text(item, "type") or ("message" if "role" in item else "item_reference")
    if kind == "message":
        said, others = split_content(item.get("content"))
        return Message(role_of(item), said, other_parts=others)
    if kind == "reasoning":
        return Message("assistant", reasoning=split_content(item.get("summary") or item.get("content"))[0])
    if kind.endswith("_call"):
        given = next((item[key] for key in ("arguments", "input", "action", "operation") if key in item), "")
        call = ToolCall(text(item, "call_id") or text(item, "id"), text(item, "name") or kind, as_text(given))
        return Message("assistant", tool_calls=(call,))
    if kind.endswith("_output") and "output" in item:
        output = item["output"]
        said, others = split_content([output] if isinstance(output, dict) else output)
        return Message("tool", said, tool_call_id=text(item, "call_id"), other_parts=others)
    return Message("user", other_parts=({"type": kind} | item,))
