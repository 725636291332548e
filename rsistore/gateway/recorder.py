"""Building a trajectory in which each message is stored once."""

from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import msgspec
from msgspec.structs import replace

from rsistore.gateway.apis.base import ModelRequest
from rsistore.records.trajectories import Call, Message, Trajectory

Places = tuple[int, ...]

_DEEPEST = 100  # levels of JSON; whoever reads the trajectory must be able to decode it


class Recorder:
    """A message's place is its position in the order of arrival."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self._calls: list[tuple[Call, Places]] = []
        self._places: dict[bytes, list[int]] = {}
        self._following: dict[tuple[int, bytes], int] = {}
        self._toolsets: dict[bytes, tuple[int, Any]] = {}

    def add_prompt(self, messages: Iterable[Message]) -> Places:
        places: dict[int, None] = {}
        last = -1
        for message in messages:
            identity = _identity(message)
            place = self._following.get((last, identity))
            if place is None or place in places:
                place = next((known for known in self._places.get(identity, ()) if known not in places), None)
            last = self._append(message, identity, last) if place is None else place
            places[last] = None
        return tuple(places)

    def add_reply(self, message: Message, prompt: Places) -> int:
        return self._append(message, _identity(message), prompt[-1] if prompt else -1)

    def add_toolset(self, request: ModelRequest) -> int | None:
        if not request.fields.get("tools"):
            return None
        sent = bytes(request.raw["tools"])
        if sent not in self._toolsets:
            self._toolsets[sent] = len(self._toolsets), _shallow(request.tools())
        return self._toolsets[sent][0]

    def add_call(self, call: Call, prompt: Places) -> None:
        self._calls.append((call, prompt))

    def trajectory(self) -> Trajectory:
        order = self._order()
        position = {place: number for number, place in enumerate(order)}
        calls = tuple(
            replace(call, prompt=_ranges(position[place] for place in prompt), reply=position.get(call.reply))  # type: ignore[arg-type]
            for call, prompt in self._calls
        )
        toolsets = tuple(toolset for _, toolset in self._toolsets.values())
        return Trajectory(tuple(self.messages[place] for place in order), calls, toolsets)

    def _order(self) -> list[int]:
        """Messages that were sent side by side stay so, and a prompt is then a few ranges however long it is.

        What stood in a conversation for one turn only, such as a system prompt that changes, comes after it.
        """
        pairs: Counter[tuple[int, int]] = Counter()
        for call, prompt in self._calls:
            pairs.update(pairwise(prompt if call.reply is None else (*prompt, call.reply)))
        runs = {place: [place] for place in range(len(self.messages))}  # by their first place
        ending = dict(runs)  # the same, by their last
        for first, second in sorted(pairs, key=lambda pair: pairs[pair] == 1):
            if first in ending and second in runs and ending[first] is not runs[second]:
                run = ending.pop(first)
                run += runs.pop(second)
                ending[run[-1]] = run
        return [place for run in runs.values() for place in run]

    def _append(self, message: Message, identity: bytes, after: int) -> int:
        place = self._following[after, identity] = len(self.messages)
        self._places.setdefault(identity, []).append(place)
        self.messages.append(replace(message, other_parts=tuple(map(_shallow, message.other_parts))))
        return place


def _ranges(places: Iterable[int]) -> tuple[tuple[int, int], ...]:
    spans: list[tuple[int, int]] = []
    for place in places:
        start = spans.pop()[0] if spans and spans[-1][1] == place else place
        spans.append((start, place + 1))
    return tuple(spans)


def _shallow(value: Any, depth: int = _DEEPEST) -> Any:
    if isinstance(value, dict):
        return {key: _shallow(each, depth - 1) for key, each in value.items()} if depth else "…"
    if isinstance(value, list):
        return [_shallow(each, depth - 1) for each in value] if depth else "…"
    return value


def _identity(message: Message) -> bytes:
    """Clients resend a reply without its reasoning, and with its arguments spaced in their own way."""
    calls = [(call.id, call.name, _compact(call.arguments)) for call in message.tool_calls]
    parts = _shallow(list(message.other_parts))
    return msgspec.json.encode(
        (message.role, message.text, message.tool_call_id, message.is_error, calls, parts)
    )


def _compact(arguments: str) -> str:
    try:
        return msgspec.json.encode(msgspec.json.decode(arguments)).decode()
    except (ValueError, RecursionError):
        return arguments
