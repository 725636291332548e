"""What passed between an agent and its model. It is stored as a blob, so that it can be withheld."""

from collections.abc import Iterable, Sequence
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


def total_usage(usages: Iterable[Usage]) -> Usage:
    """A call that the provider refused used nothing. One of unknown use makes the total unknown."""
    billed = [usage for usage in usages if usage.calls]
    return Usage(
        sum(usage.calls for usage in billed),
        _total([usage.input_tokens for usage in billed]),
        _total([usage.cached_tokens for usage in billed]),
        _total([usage.output_tokens for usage in billed]),
        _total([usage.nano_usd for usage in billed]),
    )


def usage_by_model(calls: Sequence[Call]) -> dict[str, Usage]:
    names = dict.fromkeys(call.model for call in calls if call.usage.calls)
    return {name: total_usage(call.usage for call in calls if call.model == name) for name in names}


def _total(counts: Sequence[int | None]) -> int | None:
    return None if not counts or None in counts else sum(count or 0 for count in counts)
