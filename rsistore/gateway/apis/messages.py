"""Anthropic's messages."""

import secrets
from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from rsistore.gateway.apis.base import Exchange, event
from rsistore.gateway.chat import (
    BadRequest,
    Chat,
    ChatAnswer,
    ChatTurn,
    ContentPart,
    Fields,
    FilePart,
    Function,
    Image,
    Invocation,
    Json,
    Thinking,
    Tool,
    ToolUse,
)

_STOP_REASONS = {"length": "max_tokens", "tool_calls": "tool_use", "content_filter": "refusal"}
_TOOL_CHOICES = {"auto": "auto", "any": "required", "none": "none"}
_ERROR_TYPES = {401: "authentication_error", 402: "billing_error", 404: "not_found_error", 502: "api_error"}


class BlockSource(Fields):
    type: Literal["base64", "text"]
    media_type: str
    data: str


class Block(Fields):
    type: Literal["text", "image", "document", "tool_use", "tool_result", "thinking", "redacted_thinking"]
    text: str = ""
    source: BlockSource | None = None
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    content: "str | list[Block]" = ""
    is_error: bool | None = None
    thinking: str | None = None
    signature: str | None = None
    data: str | None = None
    cache_control: Json | None = None


class InputMessage(Fields):
    role: Literal["system", "user", "assistant"]
    content: str | list[Block]


class MessagesTool(Fields):
    name: str
    type: str | None = None
    description: str | None = None
    input_schema: Json | None = None
    strict: bool | None = None
    cache_control: Json | None = None


class Choice(Fields):
    type: Literal["auto", "any", "none", "tool"]
    name: str = ""
    disable_parallel_tool_use: bool | None = None


class OutputConfig(Fields):
    effort: str | None = None
    format: Json | None = None


class MessagesRequest(Fields):
    messages: list[InputMessage]
    system: str | list[Block] | None = None
    model: str | None = None
    stream: bool | None = None
    max_tokens: int | None = None
    tools: list[MessagesTool] | None = None
    tool_choice: Choice | None = None
    temperature: float | None = None
    top_p: float | None = None
    stop_sequences: list[str] | None = None
    thinking: Json | None = None
    output_config: OutputConfig | None = None
    cache_control: Json | None = None


class Messages(Exchange):
    api = "messages"

    _started = False
    _open: str | None = None  # the type of the block that is being streamed
    _index = -1

    def read(self, body: bytes) -> Chat:
        request = msgspec.json.decode(body, type=MessagesRequest)
        system = [InputMessage(role="system", content=request.system)] if request.system else []
        turns = [turn for message in system + request.messages for turn in _turns(message)]
        if turns and request.cache_control:
            turns[-1].cache_control = request.cache_control
        config = request.output_config or OutputConfig()
        chat = Chat(
            messages=turns,
            model=request.model,
            stream=request.stream,
            max_tokens=request.max_tokens,
            tools=[tool for definition in request.tools or () for tool in _tools(definition)] or None,
            temperature=request.temperature,
            top_p=request.top_p,
            stop=request.stop_sequences or None,
            thinking=request.thinking,
            reasoning_effort=config.effort,
        )
        if config.format:
            schema = {"name": "output", "schema": config.format.get("schema")}
            chat.response_format = {"type": "json_schema", "json_schema": schema}
        if chat.tools and (choice := request.tool_choice):
            named = {"type": "function", "function": {"name": choice.name}}
            chat.tool_choice = _TOOL_CHOICES.get(choice.type) or named
            chat.parallel_tool_calls = False if choice.disable_parallel_tool_use else None
        return chat

    def whole(self, answer: ChatAnswer) -> Json:
        turn = answer.turn
        content: list[Json] = msgspec.to_builtins(turn.thinking_blocks or [])
        if turn.reasoning_content and not content:
            content.append({"type": "thinking", "thinking": turn.reasoning_content, "signature": ""})
        if answer.text or not turn.tool_calls:
            content.append({"type": "text", "text": answer.text})
        content += map(_tool_use, turn.tool_calls or ())
        return self._message(content) | _ending(answer) | {"usage": _usage(answer)}

    def events(self, delta: Json) -> Iterator[bytes]:
        if not self._started:
            self._started = True
            yield event({"type": "message_start", "message": self._message([])})
        if thought := delta.get("reasoning_content"):
            yield from self._extend("thinking", "thinking", thought)
        for block in delta.get("thinking_blocks", ()):
            if block["type"] == "redacted_thinking":
                yield from self._begin(block)
            elif block.get("signature"):
                yield from self._extend("thinking", "signature", block["signature"])
                yield from self._end()
        if text := delta.get("content"):
            yield from self._extend("text", "text", text)

    def last_events(self, answer: ChatAnswer) -> Iterator[bytes]:
        yield from self.events({})
        # Providers interleave the pieces of parallel calls, which this API cannot, so each goes whole.
        for use in map(_tool_use, answer.turn.tool_calls or ()):
            yield from self._begin(use | {"input": {}})
            yield self._delta("input_json", "partial_json", msgspec.json.encode(use["input"]).decode())
        if self._index < 0:
            yield from self._begin({"type": "text", "text": ""})
        yield from self._end()
        yield event({"type": "message_delta", "delta": _ending(answer), "usage": _usage(answer)})
        yield event({"type": "message_stop"})

    @staticmethod
    def error(error: BadRequest) -> Json:
        kind = _ERROR_TYPES.get(error.status, "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": str(error)}}

    def _message(self, content: list[Json]) -> Json:
        return {
            "id": f"msg_{secrets.token_hex(12)}",
            "type": "message",
            "role": "assistant",
            "model": self.chat.model or "",
            "content": content,
            "stop_reason": None,
            "stop_sequence": None,
            "usage": {"input_tokens": 0, "output_tokens": 0},
        }

    def _extend(self, kind: str, field: str, text: str) -> Iterator[bytes]:
        if self._open != kind:
            yield from self._begin(
                {"type": kind, kind: ""} | ({"signature": ""} if kind == "thinking" else {})
            )
        yield self._delta(field, field, text)

    def _begin(self, block: Json) -> Iterator[bytes]:
        yield from self._end()
        self._open, self._index = block["type"], self._index + 1
        yield event({"type": "content_block_start", "index": self._index, "content_block": block})

    def _delta(self, kind: str, field: str, text: str) -> bytes:
        delta = {"type": f"{kind}_delta", field: text}
        return event({"type": "content_block_delta", "index": self._index, "delta": delta})

    def _end(self) -> Iterator[bytes]:
        if self._open:
            self._open = None
            yield event({"type": "content_block_stop", "index": self._index})


def _turns(message: InputMessage) -> Iterator[ChatTurn]:
    if isinstance(message.content, str):
        yield ChatTurn(role=message.role, content=message.content)
        return
    pieces, uses, thoughts = [], [], []
    for block in message.content:
        if block.type == "tool_result":
            content = block.content if isinstance(block.content, str) else list(map(_piece, block.content))
            yield ChatTurn(
                role="tool",
                content=content or "",
                tool_call_id=block.tool_use_id,
                is_error=bool(block.is_error),
                cache_control=block.cache_control,
            )
        elif block.type == "tool_use":
            call = Invocation(name=block.name, arguments=msgspec.json.encode(block.input or {}).decode())
            uses.append(
                ToolUse(type="function", id=block.id, function=call, cache_control=block.cache_control)
            )
        elif block.type in ("thinking", "redacted_thinking"):
            thoughts.append(msgspec.convert(block, Thinking, from_attributes=True))
        else:
            pieces.append(_piece(block))
    if pieces or uses or thoughts:
        yield ChatTurn(
            role=message.role,
            content=pieces or None,
            tool_calls=uses or None,
            reasoning_content="".join(thought.thinking or "" for thought in thoughts) or None,
            thinking_blocks=[thought for thought in thoughts if thought.signature or thought.data] or None,
        )


def _piece(block: Block) -> ContentPart:
    source, cache_control = block.source, block.cache_control
    if block.type == "text" or (source and source.type == "text"):
        return ContentPart(
            type="text", text=source.data if source else block.text, cache_control=cache_control
        )
    if source is None:
        raise ValueError(f"a block of type {block.type} needs a `source`, or does not belong here")
    url = f"data:{source.media_type};base64,{source.data}"
    if block.type == "image":
        return ContentPart(type="image_url", image_url=Image(url=url), cache_control=cache_control)
    return ContentPart(
        type="file", file=FilePart(file_data=url, filename="document.pdf"), cache_control=cache_control
    )


def _tools(definition: MessagesTool) -> Iterator[Tool]:
    if definition.type in (None, "custom"):
        function = Function(
            name=definition.name,
            description=definition.description,
            parameters=definition.input_schema,
            strict=definition.strict,
        )
        yield Tool(type="function", function=function, cache_control=definition.cache_control)
    elif not str(definition.type).startswith("web_search"):
        raise ValueError(f"tools of type {definition.type} are not offered; give the tool an `input_schema`")


def _tool_use(use: ToolUse) -> Json:
    try:
        arguments = msgspec.json.decode(use.function.arguments, type=Json)
    except (ValueError, RecursionError):
        arguments = {}  # a reply that was cut off; the trajectory keeps what came
    return {"type": "tool_use", "id": use.id, "name": use.function.name, "input": arguments}


def _ending(answer: ChatAnswer) -> Json:
    return {"stop_reason": _STOP_REASONS.get(answer.finish, "end_turn"), "stop_sequence": None}


def _usage(answer: ChatAnswer) -> Json:
    """This API has no way to say that usage is unknown. The receipt does."""
    usage, cached = answer.usage, answer.usage.cached_tokens or 0
    return {
        "input_tokens": (usage.input_tokens or 0) - cached,
        "cache_read_input_tokens": cached,
        "output_tokens": usage.output_tokens or 0,
    }
