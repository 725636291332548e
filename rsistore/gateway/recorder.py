"""Building a trajectory in which each message is stored once."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from rsistore.gateway.chat import Chat, ChatTurn
from rsistore.records.trajectories import Call, Message, ToolCall, Trajectory
from rsistore.records.trials import Usage


class Recorder:
    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.messages: list[Message] = []
        self._places: dict[bytes, list[int]] = {}
        self._toolsets: list[Any] = []

    def add_prompt(self, chat: Chat) -> tuple[int, ...]:
        """The places of its messages. They rise, so that one conversation reads in order."""
        places: list[int] = []
        for message in map(_message, chat.messages):
            last = places[-1] if places else -1
            known = (place for place in self._places.get(_identity(message), ()) if place > last)
            place = next(known, None)
            places.append(self._append(message) if place is None else place)
        return tuple(places)

    def add_reply(self, turn: ChatTurn) -> int:
        return self._append(_message(turn))

    def add_toolset(self, chat: Chat) -> int | None:
        if not chat.tools:
            return None
        toolset = msgspec.to_builtins([tool.function for tool in chat.tools])
        if toolset not in self._toolsets:
            self._toolsets.append(toolset)
        return self._toolsets.index(toolset)

    def trajectory(self) -> Trajectory:
        return Trajectory(tuple(self.messages), tuple(self.calls), tuple(self._toolsets))

    def usage(self) -> Usage:
        """A call that the provider refused used nothing. One of unknown use makes the total unknown."""
        billed = [call.usage for call in self.calls if call.usage.calls]
        return Usage(
            len(billed),
            _total([usage.input_tokens for usage in billed]),
            _total([usage.cached_tokens for usage in billed]),
            _total([usage.output_tokens for usage in billed]),
            _total([usage.nano_usd for usage in billed]),
        )

    def _append(self, message: Message) -> int:
        self._places.setdefault(_identity(message), []).append(len(self.messages))
        self.messages.append(message)
        return len(self.messages) - 1


def ranges(places: Iterable[int]) -> tuple[tuple[int, int], ...]:
    spans: list[tuple[int, int]] = []
    for place in places:
        start = spans.pop()[0] if spans and spans[-1][1] == place else place
        spans.append((start, place + 1))
    return tuple(spans)


def _total(counts: Sequence[int | None]) -> int | None:
    return None if not counts or None in counts else sum(count or 0 for count in counts)


def _message(turn: ChatTurn) -> Message:
    thoughts = "".join(block.thinking or "" for block in turn.thinking_blocks or ())
    media = [piece for piece in turn.pieces if piece.image_url or piece.file]
    return Message(
        role="system" if turn.role == "developer" else turn.role,
        text="\n".join(filter(None, (piece.text or piece.refusal for piece in turn.pieces))),
        reasoning=turn.reasoning_content or thoughts,
        tool_calls=tuple(
            ToolCall(use.id, use.function.name, use.function.arguments) for use in turn.tool_calls or ()
        ),
        tool_call_id=turn.tool_call_id,
        is_error=turn.is_error,
        other_parts=tuple(
            msgspec.to_builtins(msgspec.structs.replace(piece, cache_control=None)) for piece in media
        ),
    )


def _identity(message: Message) -> bytes:
    """Clients resend a reply without its reasoning, and with its arguments spaced in their own way."""
    calls = [(call.id, call.name, _compact(call.arguments)) for call in message.tool_calls]
    return msgspec.json.encode((msgspec.structs.replace(message, reasoning="", tool_calls=()), calls))


def _compact(arguments: str) -> bytes:
    try:
        return msgspec.json.encode(msgspec.json.decode(arguments))
    except (ValueError, RecursionError):
        return arguments.encode()
