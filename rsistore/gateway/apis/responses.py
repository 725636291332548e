"""OpenAI's Responses."""

import secrets
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import count

import msgspec

from rsistore.gateway.apis.base import Exchange, event
from rsistore.gateway.apis.responses_input import ResponsesRequest, conversation, offers, to_chat
from rsistore.gateway.chat import BadRequest, Chat, ChatAnswer, Json, ToolUse

_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}

# For each kind of item that holds text: its list of parts, and the events for a part and for its text.
_PARTS = {
    "reasoning": ("summary", "reasoning_summary_part", "reasoning_summary_text"),
    "message": ("content", "content_part", "output_text"),
}


class Responses(Exchange):
    api = "responses"

    def read(self, body: bytes) -> Chat:
        self._request = request = msgspec.json.decode(body, type=ResponsesRequest)
        previous = request.previous_response_id
        if previous and previous not in self.conversations:
            raise ValueError("`previous_response_id` names no stored response of this trial")
        self._turns = conversation(request, self.conversations[previous] if previous else [])
        self._offered = offers(request.tools or ())
        self._id, self._created = f"resp_{secrets.token_hex(12)}", int(time.time())
        self._output: list[Json] = []
        self._open: list[str] = []  # the text so far of the last item, while it is being streamed
        self._numbers = count()
        self._started = False
        return to_chat(request, self._turns, self._offered)

    def whole(self, answer: ChatAnswer) -> Json:
        for kind, text in (("reasoning", answer.turn.reasoning_content), ("message", answer.text)):
            if text:
                self._output.append(_text_item(kind) | _finished(kind, text))
        if answer.turn.thinking_blocks and answer.turn.reasoning_content:
            self._output[0] |= _signed(msgspec.to_builtins(answer.turn.thinking_blocks))
        self._output += map(self._call_item, answer.turn.tool_calls or ())
        return self._final(answer)

    def events(self, delta: Json) -> Iterator[bytes]:
        if not self._started:
            self._started = True
            yield self._event("created", response=self._response("in_progress"))
            yield self._event("in_progress", response=self._response("in_progress"))
        if thought := delta.get("reasoning_content"):
            yield from self._extend("reasoning", thought)
        for block in delta.get("thinking_blocks", ()):
            if block.get("signature") and self._open and self._output[-1]["type"] == "reasoning":
                self._output[-1] |= _signed([block | {"thinking": "".join(self._open)}])
        if text := delta.get("content"):
            yield from self._extend("message", text)

    def last_events(self, answer: ChatAnswer) -> Iterator[bytes]:
        yield from self.events({})
        yield from self._end()
        for item in map(self._call_item, answer.turn.tool_calls or ()):
            field = "arguments" if "arguments" in item else "input"
            yield self._add(item | {field: "", "status": "in_progress"})
            self._output[-1] = item
            yield self._item_event(f"{item['type']}_{field}.delta", delta=item[field])
            yield self._item_event(f"{item['type']}_{field}.done", name=item["name"], **{field: item[field]})
            yield self._item_event("output_item.done", item=item)
        response = self._final(answer)
        yield self._event(response["status"], response=response)

    def error_event(self, error: BadRequest) -> bytes:
        fields = {"code": error.code, "message": str(error), "param": None}
        return event({"type": "error", "sequence_number": next(self._numbers)} | fields | self.error(error))

    def _extend(self, kind: str, text: str) -> Iterator[bytes]:
        parts, part_event, text_event = _PARTS[kind]
        where = {f"{parts}_index": 0}
        if not self._open or self._output[-1]["type"] != kind:
            yield from self._end()
            yield self._add(_text_item(kind))
            yield self._item_event(f"{part_event}.added", part=_part(kind, ""), **where)
        self._open.append(text)
        yield self._item_event(f"{text_event}.delta", delta=text, logprobs=[], **where)

    def _end(self) -> Iterator[bytes]:
        if self._open:
            item, text, self._open = self._output[-1], "".join(self._open), []
            parts, part_event, text_event = _PARTS[item["type"]]
            where = {f"{parts}_index": 0}
            item |= _finished(item["type"], text)
            yield self._item_event(f"{text_event}.done", text=text, logprobs=[], **where)
            yield self._item_event(f"{part_event}.done", part=item[parts][0], **where)
            yield self._item_event("output_item.done", item=item)

    def _add(self, item: Json) -> bytes:
        self._output.append(item)
        return self._item_event("output_item.added", item=item)

    def _item_event(self, kind: str, **fields: object) -> bytes:
        return self._event(kind, item_id=self._output[-1]["id"], output_index=len(self._output) - 1, **fields)

    def _event(self, kind: str, **fields: object) -> bytes:
        return event({"type": f"response.{kind}", "sequence_number": next(self._numbers)} | fields)

    def _call_item(self, use: ToolUse) -> Json:
        call, offer = use.function, self._offered.get(use.function.name)
        item = {"id": f"fc_{secrets.token_hex(12)}", "call_id": use.id, "status": "completed"}
        item["name"] = offer.definition.name if offer else call.name
        if offer and offer.namespace:
            item["namespace"] = offer.namespace
        if not offer or offer.definition.type == "function":
            return item | {"type": "function_call", "arguments": call.arguments}
        text = call.arguments
        with suppress(ValueError, KeyError):
            text = msgspec.json.decode(text, type=dict[str, str])["input"]
        return item | {"type": "custom_tool_call", "input": text}

    def _final(self, answer: ChatAnswer) -> Json:
        if self._request.store is not False:
            self.conversations[self._id] = [*self._turns, answer.turn]
        reason, usage = _INCOMPLETE.get(answer.finish), answer.usage
        response = self._response("incomplete" if reason else "completed")
        response["incomplete_details"] = reason and {"reason": reason}
        if usage.input_tokens is not None and usage.output_tokens is not None:
            response["usage"] = {
                "input_tokens": usage.input_tokens,
                "input_tokens_details": {"cached_tokens": usage.cached_tokens or 0, "cache_write_tokens": 0},
                "output_tokens": usage.output_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": usage.input_tokens + usage.output_tokens,
            }
        return response

    def _response(self, status: str) -> Json:
        request = self._request
        return {
            "id": self._id,
            "object": "response",
            "created_at": self._created,
            "status": status,
            "model": request.model or "",
            "output": self._output,
            "error": None,
            "instructions": request.instructions,
            "previous_response_id": request.previous_response_id,
            "parallel_tool_calls": request.parallel_tool_calls is not False,
            "tool_choice": request.tool_choice or "auto",
            "tools": request.tools or [],
        }


def _text_item(kind: str) -> Json:
    item = {"id": f"{'msg' if kind == 'message' else 'rs'}_{secrets.token_hex(12)}", "type": kind}
    role = {"role": "assistant"} if kind == "message" else {}
    return item | role | {"status": "in_progress", _PARTS[kind][0]: []}


def _finished(kind: str, text: str) -> Json:
    return {"status": "completed", _PARTS[kind][0]: [_part(kind, text)]}


def _part(kind: str, text: str) -> Json:
    if kind == "reasoning":
        return {"type": "summary_text", "text": text}
    return {"type": "output_text", "text": text, "annotations": []}


def _signed(thinking_blocks: list[Json]) -> Json:
    """Claude wants its signed thoughts back. Clients return this field as they got it."""
    return {"encrypted_content": msgspec.json.encode(thinking_blocks).decode()}
