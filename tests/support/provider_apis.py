"""How a scripted provider words one reply in each API: whole, and as the events of a stream."""

import json
import re
from typing import Any, NamedTuple

_PATHS = {
    "count": "count_tokens|input_tokens|:countTokens",
    "chat": "/chat/completions",
    "responses": "/responses",
    "messages": "/messages",
    "gemini": ":(stream)?[gG]enerateContent",
    "embeddings": "/embeddings",
}
EVERY_API = (*_PATHS, "other")


class Turn(NamedTuple):
    say: Any
    said: list
    calls: list  # id, name and arguments
    cut: bool
    read: int
    wrote: int

    @property
    def text(self):
        return "".join(self.said)

    def finish(self, length, tools, stop):
        return self.say.finish or (length if self.cut else tools if self.calls else stop)

    def usage(self, name, counts):
        return {name: counts} if self.say.usage else {}


def api_at(path):
    return next((api for api, pattern in _PATHS.items() if re.search(pattern, path)), "other")


def words(text):
    return re.findall(r"\s*\S+\s*", text) or ([text] if text else [])


def turns(body):
    given = body.get("messages") or body.get("input") or body.get("contents") or []
    listed = [given] if isinstance(given, str) else given
    return [turn if isinstance(turn, dict) else {"role": "user", "content": str(turn)} for turn in listed]


def reply_limit(body):
    names = ("max_completion_tokens", "max_tokens", "max_output_tokens", "maxOutputTokens")
    fields = body | body.get("generationConfig", {})
    return next(filter(None, map(fields.get, names)), None)


def compact(value):
    return json.dumps(value, separators=(",", ":"))


def encoded(event):
    if isinstance(event, bytes):
        return event
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {compact(event)}\n\n".encode()


def has_words(event):
    return isinstance(event, Words)


class Words(dict):
    """An event that carries a piece of the reply's text."""


def chat(request, turn):
    head = {"id": "chatcmpl-scripted", "created": 1, "model": request.body.get("model")}
    counts = {
        "prompt_tokens": turn.read,
        "completion_tokens": turn.wrote,
        "total_tokens": turn.read + turn.wrote,
    }
    usage = turn.usage("usage", counts | {"prompt_tokens_details": {"cached_tokens": turn.say.cached}})
    finish = turn.finish("length", "tool_calls", "stop")
    calls = [
        {"id": key, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for key, name, arguments in turn.calls
    ]
    message = {"role": "assistant", "content": turn.text if turn.said or not calls else None}
    message |= {"tool_calls": calls} if calls else {}
    message |= {"reasoning_content": turn.say.reasoning} if turn.say.reasoning else {}
    choice = {"index": 0, "message": message, "finish_reason": finish}

    def chunk(delta, finish=None):
        choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
        return head | {"object": "chat.completion.chunk", "choices": choices}

    events = [chunk({"role": "assistant", "content": ""})]
    events += [chunk({"reasoning_content": word}) for word in words(turn.say.reasoning)]
    events += [Words(chunk({"content": word})) for word in turn.said]
    for index, call in enumerate(calls):
        events.append(
            chunk({"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]})
        )
        pieces = words(call["function"]["arguments"])
        events += [
            chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]}) for piece in pieces
        ]
    events.append(chunk({}, finish))
    if usage and request.body.get("stream_options", {}).get("include_usage"):
        events.append(chunk({}) | {"choices": []} | usage)
    return head | {"object": "chat.completion", "choices": [choice]} | usage, [*events, b"data: [DONE]\n\n"]


def responses(request, turn):
    name = f"resp_{id(request):x}"
    head = {"id": name, "object": "response", "created_at": 1, "model": request.body.get("model")}
    head |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    events = [{"type": "response.created", "response": head | {"status": "in_progress", "output": []}}]
    items = []

    def add(item, opening, *inside):
        where = {"output_index": len(items), "item_id": item["id"]}
        events.append({"type": "response.output_item.added", "item": item | opening} | where)
        events.extend(type(event)(event | where) for event in inside)
        events.append({"type": "response.output_item.done", "item": item} | where)
        items.append(item)

    if thought := turn.say.reasoning:
        summary = [{"type": "summary_text", "text": thought}]
        add({"id": f"rs_{name}", "type": "reasoning", "summary": summary, "encrypted_content": "sealed"}, {})
    if turn.said or not turn.calls:
        part, first = {"type": "output_text", "text": turn.text, "annotations": []}, {"content_index": 0}
        add(
            {
                "id": f"msg_{name}",
                "type": "message",
                "role": "assistant",
                "status": "completed",
                "content": [part],
            },
            {"content": []},
            first | {"type": "response.content_part.added", "part": part | {"text": ""}},
            *(Words(first, type="response.output_text.delta", delta=word, logprobs=[]) for word in turn.said),
            first | {"type": "response.output_text.done", "text": turn.text, "logprobs": []},
            first | {"type": "response.content_part.done", "part": part},
        )
    for key, tool, arguments in turn.calls:
        call = {"id": f"fc_{key}", "call_id": key, "name": tool, "status": "completed"}
        if isinstance(arguments, str):  # a custom tool takes free text
            add(call | {"type": "custom_tool_call", "input": arguments}, {})
        else:
            delta = {"type": "response.function_call_arguments.delta", "delta": json.dumps(arguments)}
            add(call | {"type": "function_call", "arguments": delta["delta"]}, {"arguments": ""}, delta)
    counts = {"input_tokens": turn.read, "output_tokens": turn.wrote, "total_tokens": turn.read + turn.wrote}
    counts["input_tokens_details"] = {"cached_tokens": turn.say.cached, "cache_write_tokens": 0}
    counts["output_tokens_details"] = {"reasoning_tokens": 0}
    whole = head | {"status": turn.finish("incomplete", "completed", "completed"), "output": items}
    whole |= turn.usage("usage", counts) | {
        "incomplete_details": {"reason": "max_output_tokens"} if turn.cut else None
    }
    events.append({"type": f"response.{whole['status']}", "response": whole})
    return whole, [type(event)(event, sequence_number=number) for number, event in enumerate(events)]


def messages(request, turn):
    head = {"id": "msg_scripted", "type": "message", "role": "assistant", "model": request.body.get("model")}
    counts = {"input_tokens": turn.read - turn.say.cached, "cache_read_input_tokens": turn.say.cached}
    opening = head | {"content": [], "stop_reason": None} | turn.usage("usage", counts | {"output_tokens": 1})
    events, blocks = [{"type": "message_start", "message": opening}], []

    def add(block, opening, *deltas):
        where = {"index": len(blocks)}
        events.append({"type": "content_block_start", "content_block": block | opening} | where)
        events.extend(type(delta)(where, type="content_block_delta", delta=delta) for delta in deltas)
        events.append({"type": "content_block_stop"} | where)
        blocks.append(block)

    if thought := turn.say.reasoning:
        deltas = (
            {"type": "thinking_delta", "thinking": thought},
            {"type": "signature_delta", "signature": "signed"},
        )
        add(
            {"type": "thinking", "thinking": thought, "signature": "signed"},
            {"thinking": "", "signature": ""},
            *deltas,
        )
    if turn.said or not turn.calls:
        add(
            {"type": "text", "text": turn.text},
            {"text": ""},
            *(Words(type="text_delta", text=w) for w in turn.said),
        )
    for key, name, arguments in turn.calls:
        deltas = (
            {"type": "input_json_delta", "partial_json": piece} for piece in words(json.dumps(arguments))
        )
        add({"type": "tool_use", "id": key, "name": name, "input": arguments}, {"input": {}}, *deltas)
    ending = {"stop_reason": turn.finish("max_tokens", "tool_use", "end_turn"), "stop_sequence": None}
    wrote = {"output_tokens": turn.wrote}
    events += [
        {"type": "message_delta", "delta": ending} | turn.usage("usage", wrote),
        {"type": "message_stop"},
    ]
    return head | {"content": blocks} | ending | turn.usage("usage", counts | wrote), events


def gemini(request, turn):
    def candidate(parts, **more):
        return {"candidates": [{"content": {"role": "model", "parts": parts}, "index": 0} | more]}

    thoughts = [{"text": turn.say.reasoning, "thought": True}] if turn.say.reasoning else []
    calls = [{"functionCall": {"name": name, "args": arguments}} for _, name, arguments in turn.calls]
    counts = {"promptTokenCount": turn.read, "candidatesTokenCount": turn.wrote}
    counts |= {"totalTokenCount": turn.read + turn.wrote, "cachedContentTokenCount": turn.say.cached}
    usage, finish = turn.usage("usageMetadata", counts), turn.finish("MAX_TOKENS", "STOP", "STOP")
    usage["modelVersion"] = "scripted"
    events = [
        *(candidate([part]) for part in thoughts),
        *(Words(candidate([{"text": w}])) for w in turn.said),
    ]
    events.append(candidate(calls or [{"text": ""}], finishReason=finish) | usage)
    return candidate([*thoughts, {"text": turn.text}, *calls], finishReason=finish) | usage, events


def embeddings(request, turn):
    vectors = [
        {"object": "embedding", "index": n, "embedding": [0.5, 0.25]} for n in range(len(request.messages))
    ]
    counts = {"prompt_tokens": turn.read, "total_tokens": turn.read}
    return {"object": "list", "model": request.body["model"], "data": vectors} | turn.usage(
        "usage", counts
    ), []


def count(request, turn):
    return {"totalTokens" if ":countTokens" in request.path else "input_tokens": turn.read}, []
