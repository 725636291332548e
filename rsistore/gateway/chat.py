"""The one form in which requests go to litellm, whichever API they came by.

These types are an allow-list. A field that is not named here is dropped, so a caller cannot pick the
provider's address, key or service tier, ask for a mock reply, or make the host fetch a URL.
"""

from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct

from rsistore.records.trials import Usage

Json = dict[str, Any]
Inline = Annotated[str, Meta(pattern="^data:")]
TokenCount = Annotated[int, Meta(gt=0)]

# What a provider adds around the caller's text: its chat template, and its instructions on tool use.
_TEMPLATE_TOKENS = 128
_TURN_TOKENS = 8
_TOOL_USE_TOKENS = 1024
_IMAGE_TOKENS = 50_000


class BadRequest(Exception):
    """The gateway's answer to a request that it cannot serve."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


class Fields(Struct, kw_only=True, omit_defaults=True):
    """A piece of a request."""


class Image(Fields):
    url: Inline
    detail: str | None = None


class FilePart(Fields):
    file_data: Inline
    filename: str | None = None


class ContentPart(Fields):
    type: Literal["text", "refusal", "image_url", "file"]
    text: str | None = None
    refusal: str | None = None
    image_url: Image | Inline | None = None
    file: FilePart | None = None
    cache_control: Json | None = None

    @property
    def inline(self) -> list[str]:
        """The data URLs of its image and its file."""
        image = self.image_url.url if isinstance(self.image_url, Image) else self.image_url
        return [data for data in (image, self.file.file_data if self.file else None) if data]


class Invocation(Fields):
    name: str
    arguments: str


class ToolUse(Fields):
    id: str
    function: Invocation
    type: Literal["function"]
    cache_control: Json | None = None
    provider_specific_fields: Json | None = None  # Gemini's thought signature


class Thinking(Fields):
    type: Literal["thinking", "redacted_thinking"]
    thinking: str | None = None
    signature: str | None = None
    data: str | None = None


class ChatTurn(Fields):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[ContentPart] | None = None
    name: str | None = None
    tool_calls: list[ToolUse] | None = None
    tool_call_id: str | None = None
    is_error: bool = False
    reasoning_content: str | None = None
    thinking_blocks: list[Thinking] | None = None
    cache_control: Json | None = None

    @property
    def pieces(self) -> list[ContentPart]:
        if isinstance(self.content, str):
            return [ContentPart(type="text", text=self.content)]
        return self.content or []


class Function(Fields):
    name: str
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None


class Tool(Fields):
    function: Function
    type: Literal["function"]
    cache_control: Json | None = None


class Chat(Fields):
    """A chat completions request."""

    messages: Annotated[list[ChatTurn], Meta(min_length=1)]
    model: str | None = None
    stream: bool | None = None
    max_tokens: TokenCount | None = None
    max_completion_tokens: TokenCount | None = None
    n: Literal[1] | None = None
    tools: list[Tool] | None = None
    tool_choice: str | Json | None = None
    parallel_tool_calls: bool | None = None
    response_format: Json | None = None
    temperature: float | None = None
    top_p: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    logit_bias: dict[str, float] | None = None
    logprobs: bool | None = None
    top_logprobs: int | None = None
    stop: str | list[str] | None = None
    seed: int | None = None
    reasoning_effort: str | None = None
    thinking: Json | None = None
    verbosity: str | None = None
    prompt_cache_key: str | None = None

    def most_input_tokens(self, context_window: int) -> int:
        """No tokenizer makes more than one token of a byte. A file may fill the whole window."""
        size = len(msgspec.json.encode(self))
        for data in (data for turn in self.messages for piece in turn.pieces for data in piece.inline):
            # litellm sends a PDF or a video as what it is, even if it came as an `image_url`.
            size += (_IMAGE_TOKENS if data.startswith("data:image/") else context_window) - len(data)
        size += _TEMPLATE_TOKENS + _TURN_TOKENS * len(self.messages)
        return size + (_TOOL_USE_TOKENS if self.tools or self.response_format else 0)


class ChatAnswer(NamedTuple):
    """`finish` is stop, length, tool_calls or content_filter."""

    turn: ChatTurn
    finish: str
    usage: Usage
    logprobs: Json | None = None

    @property
    def text(self) -> str:
        return "".join(piece.text or "" for piece in self.turn.pieces)
