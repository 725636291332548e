"""What passed between an agent and its model. It is stored as a blob, so that it can be withheld."""

from typing import Any

from msgspec import Struct

from rsistore.records.trials import Usage


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    arguments: str


class Message(Struct, frozen=True, omit_defaults=True):
    """One turn in any of the APIs. `role` is system, user, assistant or tool."""

    role: str
    text: str = ""
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    is_error: bool = False
    other_parts: tuple[Any, ...] = ()  # images and the like, as they were sent


class Call(Struct, frozen=True, omit_defaults=True):
    """One request. `prompt` holds [start, end) ranges of messages, so a resent history is stored once."""

    model: str
    api: str
    prompt: tuple[tuple[int, int], ...]
    reply: int | None
    usage: Usage
    started_ms: int
    elapsed_ms: int
    finish: str | None = None
    error: str | None = None
    toolset: int | None = None


class Trajectory(Struct, frozen=True):
    messages: tuple[Message, ...] = ()
    calls: tuple[Call, ...] = ()
    toolsets: tuple[Any, ...] = ()
