"""ATIF, Harbor's Agent Trajectory Interchange Format: read leniently, written validly."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from rsistore.records.base import DOLLAR
from rsistore.records.lenient import (
    Json,
    at,
    count_at,
    nano_usd_at,
    objects_at,
    parse_object,
    text_at,
    time_ms_at,
)
from rsistore.records.trajectories import Call, Message, ToolCall, Trajectory
from rsistore.records.trials import Usage

# The oldest version that has every field written here, so that the most readers accept it.
SCHEMA_VERSION = "ATIF-v1.7"

_ROLES = {"agent": "assistant", "assistant": "assistant", "user": "user", "tool": "tool"}
_SOURCES = {"assistant": "agent", "user": "user"}
_EPOCH = datetime.fromtimestamp(0, UTC)


def from_atif(*documents: Json) -> Trajectory:
    """One trajectory from a document and its continuations. What cannot be understood is left out."""
    messages: list[Message] = []
    calls: list[Call] = []
    toolsets: list[Any] = []
    for document in documents:
        start, earlier = len(messages), {(message.role, message.text) for message in messages}
        if tools := objects_at(document, "agent", "tool_definitions"):
            toolsets.append(tools)
        for step in objects_at(document, "steps"):
            message, results = _message(step), list(_results(step))
            copied = step.get("is_copied_context")
            if copied and (message.role, message.text) in earlier:
                continue
            model = text_at(step, "model_name")
            if message.role == "assistant" and not copied and (model or step.get("metrics")):
                call = Call(
                    model=model or text_at(document, "agent", "model_name") or "",
                    api="atif",
                    prompt=((start, len(messages)),),
                    reply=len(messages),
                    usage=_usage(step.get("metrics")),
                    started_ms=time_ms_at(step, "timestamp") or 0,
                    elapsed_ms=0,
                    toolset=len(toolsets) - 1 if tools else None,
                )
                calls.append(call)
            # Some agents give a tool's result a step of its own, and repeat it as that step's message.
            only_results = results and message in (
                Message(message.role),
                Message(message.role, results[0].text),
            )
            if not only_results or step.get("metrics") or model:
                messages.append(message)
            messages += results
    return Trajectory(tuple(messages), tuple(calls), tuple(toolsets))


def _message(step: Json) -> Message:
    text, other_parts = _content(step.get("message"))
    tool_calls = tuple(
        ToolCall(
            _text(call.get("tool_call_id")), _text(call.get("function_name")), _text(call.get("arguments"))
        )
        for call in objects_at(step, "tool_calls")
    )
    role = _ROLES.get(_text(step.get("source")).lower(), "system")
    return Message(role, text, _text(step.get("reasoning_content")), tool_calls, other_parts=other_parts)


def _results(step: Json) -> Iterator[Message]:
    observation = step.get("observation")
    results = (
        [{"content": observation}] if isinstance(observation, str) else objects_at(observation, "results")
    )
    for result in results:
        text, other_parts = _content(result.get("content"))
        yield Message(
            "tool",
            text,
            tool_call_id=text_at(result, "source_call_id"),
            is_error=at(result, "extra", "is_error") is True,
            other_parts=other_parts,
        )


def _content(content: Any) -> tuple[str, tuple[Any, ...]]:
    if not isinstance(content, list):
        return _text(content), ()
    parts = [{"text": part} if isinstance(part, str) else part for part in content]
    texts = [text for part in parts if (text := text_at(part, "text"))]
    return "\n".join(texts), tuple(part for part in parts if not isinstance(at(part, "text"), str))


def _text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _usage(metrics: Any) -> Usage:
    return Usage(
        calls=1,
        input_tokens=count_at(metrics, "prompt_tokens"),
        cached_tokens=count_at(metrics, "cached_tokens"),
        output_tokens=count_at(metrics, "completion_tokens"),
        nano_usd=nano_usd_at(metrics, "cost_usd"),
    )


def to_atif(
    trajectory: Trajectory, *, session: str, agent: str, version: str, usage: Usage | None = None
) -> Json:
    """A valid document. `usage` gives the totals, and what ATIF has no field for goes under `extra`."""
    calls = {call.reply: call for call in trajectory.calls}
    steps: list[Json] = []
    callers: dict[str, Json] = {}  # the step that made each tool call
    for position, message in enumerate(trajectory.messages):
        if message.role != "tool":
            steps.append(_step(message, calls.get(position)))
            callers.update((call["tool_call_id"], steps[-1]) for call in steps[-1].get("tool_calls", ()))
            continue
        if not steps:
            steps.append(_step(Message("system"), None))
        caller = callers.get(message.tool_call_id or "")
        result = _present(
            source_call_id=message.tool_call_id if caller else None,
            content=message.text,
            extra=_present(is_error=message.is_error or None, other_parts=list(message.other_parts)),
        )
        (caller or steps[-1]).setdefault("observation", {"results": []})["results"].append(result)
    steps = steps or [_step(Message("system"), None)]  # a document must have a step
    tools = [_definition(tool) for toolset in trajectory.toolsets for tool in objects_at(toolset)]
    return _present(
        schema_version=SCHEMA_VERSION,
        session_id=session,
        agent=_present(
            name=agent,
            version=version,
            model_name=next((call.model for call in trajectory.calls if call.model), None),
            tool_definitions=list({json.dumps(tool, sort_keys=True): tool for tool in tools}.values()),
        ),
        steps=[{"step_id": number, **step} for number, step in enumerate(steps, 1)],
        final_metrics={**_metrics(usage or Usage(), "total_"), "total_steps": len(steps)},
        extra=_present(failed_calls=[call.error for call in trajectory.calls if call.error]),
    )


def _step(message: Message, call: Call | None) -> Json:
    step = _present(
        source=_SOURCES.get(message.role, "system"),
        message=message.text,
        # ATIF's own image parts must name files beside the document.
        extra=_present(other_parts=list(message.other_parts)),
    )
    if message.role != "assistant":
        return step
    step |= _present(
        reasoning_content=message.reasoning or None,
        tool_calls=[
            {"tool_call_id": tool.id, "function_name": tool.name, "arguments": _arguments(tool.arguments)}
            for tool in message.tool_calls
        ],
    )
    if call:
        started = _EPOCH + timedelta(milliseconds=call.started_ms)
        step |= _present(
            timestamp=started.isoformat() if call.started_ms else None,
            model_name=call.model or None,
            metrics=_metrics(call.usage),
        )
    return step


def _definition(tool: Json) -> Json:
    """ATIF wants OpenAI's form, of which the gateway records only the function."""
    return tool if "type" in tool else {"type": "function", "function": tool}


def _arguments(text: str) -> Json:
    """ATIF wants an object, and a model can send any text."""
    parsed = parse_object(text or "{}")
    return {"raw": text} if parsed is None else parsed


def _metrics(usage: Usage, prefix: str = "") -> Json:
    metrics = _present(
        prompt_tokens=usage.input_tokens,
        cached_tokens=usage.cached_tokens,
        completion_tokens=usage.output_tokens,
        cost_usd=None if usage.nano_usd is None else usage.nano_usd / DOLLAR,
    )
    return {prefix + name: value for name, value in metrics.items()}


def _present(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value not in (None, [], {})}
