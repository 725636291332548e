"""A trajectory as lines to read."""

import json
from collections.abc import Iterator
from typing import Any

from rsistore.records.base import DOLLAR
from rsistore.records.lenient import parse_object, text_at
from rsistore.records.trajectories import Call, Message, ToolCall, Trajectory

_INDENT = "  "
# Agents' terminals are full of escape sequences, which must not reach the reader's.
_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0)) if chr(code) != "\t"}


def conversation(trajectory: Trajectory) -> list[str]:
    """Lines that are safe to print. Only a turn's heading is not indented, so no text can pose as one."""
    calls = {call.reply: call for call in trajectory.calls}
    tools: dict[str | None, str] = {}
    lines: list[str] = []
    for position, message in enumerate(trajectory.messages):
        tools.update((tool.id, tool.name) for tool in message.tool_calls)
        heading = _heading(message, calls.get(position), tools.get(message.tool_call_id))
        lines += [heading, *(_INDENT + line if line else "" for line in _body(message)), ""]
    for number, call in enumerate(trajectory.calls, 1):
        if call.error:
            lines += [f"call {number} failed", *_indented(call.error), ""]
    return [line.translate(_CONTROLS) for line in lines[:-1]]


def _heading(message: Message, call: Call | None, tool: str | None) -> str:
    parts = [message.role, tool, "error" if message.is_error else None]
    if call:
        usage = call.usage
        parts += [
            call.model,
            None if usage.input_tokens is None else f"{usage.input_tokens:,} in",
            None if usage.output_tokens is None else f"{usage.output_tokens:,} out",
            f"${usage.nano_usd / DOLLAR:.4f}" if usage.nano_usd else None,
        ]
    return " · ".join(part for part in parts if part)


def _body(message: Message) -> Iterator[str]:
    if message.reasoning:
        yield "(reasoning)"
        yield from _indented(message.reasoning)
    yield from message.text.strip("\r\n").splitlines()
    for part in message.other_parts:
        yield f"({text_at(part, 'type') or 'attachment'})"
    for tool in message.tool_calls:
        yield f"→ {tool.name}"
        yield from (_INDENT + line for line in _arguments(tool))


def _arguments(tool: ToolCall) -> Iterator[str]:
    """One argument a line, and a script or a file's content as the lines that it has."""
    arguments = parse_object(tool.arguments)
    if arguments is None:
        yield from tool.arguments.splitlines()
        return
    for name, value in arguments.items():
        text = _text(value)
        if len(lines := text.splitlines()) > 1:
            yield f"{name}:"
            yield from _indented(text)
        else:
            yield f"{name}: {''.join(lines)}".rstrip()


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _indented(text: str) -> list[str]:
    return [_INDENT + line if line else "" for line in text.strip("\r\n").splitlines()]
