"""What a trial wrote and was told: its output, the verifier's feedback and its conversation."""

import json
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

import msgspec

from rsistore.queries.trials import environment_texts
from rsistore.queries.visibility import stored_bytes
from rsistore.queries.workspaces import change_diffs
from rsistore.records.snapshots import Tree
from rsistore.records.trajectories import Message, Trajectory
from rsistore.records.trials import Receipt
from rsistore.store.diffs import patch_of
from rsistore.store.objects import Store


class TurnPart(NamedTuple):
    """`name` is the tool's, for a call."""

    kind: Literal["reasoning", "text", "attachment", "call"]
    text: str
    name: str = ""


class ConversationTurn(NamedTuple):
    """It holds no id, so that two harnesses' turns are equal if they say the same. `tool` gave a result."""

    role: str
    parts: tuple[TurnPart, ...]
    tool: str = ""
    is_error: bool = False


def texts_of(store: Store, receipt: Receipt) -> dict[str, str]:
    """`output`, and any `change` to a workspace, `state`, `feedback`, `stderr` and `environment` log."""
    faults = [fault.detail for fault in receipt.faults]
    state, log = environment_texts(store, receipt)
    texts = {
        "output": stored_bytes(store, receipt.output).text.rstrip(),
        "change": patch_of(change_diffs(store, receipt)),
        "state": state,
        "feedback": "\n".join([*faults, stored_bytes(store, receipt.feedback).text]),
        "stderr": stored_bytes(store, receipt.stderr).text,
        "environment": log,
    }
    return {name: text.strip("\n") for name, text in texts.items() if text.strip() or name == "output"}


def files_of(store: Store, receipt: Receipt) -> dict[str, str]:
    """The blob of each file that the trial left in RSIS_OUTPUT."""
    files = store.get(receipt.files, Tree).files if receipt.files else {}
    return {path: files[path].blob for path in sorted(files)}


def conversation_of(store: Store, receipt: Receipt) -> list[ConversationTurn]:
    if not receipt.trajectory:
        return []
    stored = stored_bytes(store, receipt.trajectory)
    try:
        messages = msgspec.json.decode(stored.data, type=Trajectory).messages
    except (ValueError, msgspec.MsgspecError):
        return [ConversationTurn("conversation", (TurnPart("text", f"[{stored.absent or 'unreadable'}]"),))]
    tools = {call.id: call.name[:100] for message in messages for call in message.tool_calls}
    return [
        ConversationTurn(
            one.role[:20], tuple(_parts(one)), tools.get(one.tool_call_id or "", ""), one.is_error
        )
        for one in messages
    ]


def conversation_text(turns: list[ConversationTurn]) -> str:
    def part_text(part: TurnPart) -> str:
        return part.text if part.kind == "text" else f"({part.kind}) {part.name}\n{part.text}"

    return "\n\n".join(
        "\n".join([f"## {turn.role} {turn.tool}", *map(part_text, turn.parts)]) for turn in turns
    )


def _parts(message: Message) -> Iterator[TurnPart]:
    if message.reasoning.strip():
        yield TurnPart("reasoning", message.reasoning.strip("\n"))
    if message.text.strip():
        yield TurnPart("text", message.text.strip("\n"))
    yield from (TurnPart("attachment", "") for _ in message.other_parts)
    yield from (
        TurnPart("call", _arguments_text(call.arguments), call.name[:100]) for call in message.tool_calls
    )


def _arguments_text(arguments: str) -> str:
    """A script reads better as its lines than as one JSON string."""
    try:
        given = json.loads(arguments)
    except (ValueError, RecursionError):
        return arguments
    if not isinstance(given, Mapping):
        return arguments
    values = (one if isinstance(one, str) else json.dumps(one, ensure_ascii=False) for one in given.values())
    return "\n".join(f"{name}: {value}" for name, value in zip(given, values, strict=True))
