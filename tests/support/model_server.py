"""A real HTTP server that speaks OpenAI's chat completions from a script, and keeps its own bill.

    with ModelServer(lambda request: request.last.upper()) as server:
        server.queue(Status(429), Hang())   # these come first, then the script again
        toml = "[model]\\n" + server.toml()
        ...
        assert server.usd <= cap and server.requests[0].last == "hello"

A script returns text, a Say, a Status, a Hang or a Raw. A token is a word.
"""

import json
import re
import threading
from collections import deque
from dataclasses import dataclass, field
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec

from rsistore.records.settings import ModelSettings, Price


@dataclass
class Say:
    text: str = ""
    tools: list = field(default_factory=list)  # (name, arguments) pairs
    reasoning: str = ""
    finish: str | None = None
    usage: bool = True  # False: billed, but the reply does not say so
    cached: int = 0
    delay: float = 0
    pace: float = 0  # seconds before each piece of a stream
    broken: bool = False  # billed, and the connection drops half way
    gate: threading.Event | None = None  # a stream waits for it after its first words


@dataclass
class Status:
    code: int
    message: str = "scripted failure"
    retry_after: int | None = 0


@dataclass
class Raw:
    """A reply in another provider's format: one JSON object, or a list of events. It is not billed."""

    body: dict | list


class Hang:
    """No answer until the server closes."""


@dataclass
class Request:
    body: dict
    headers: dict

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def last(self):
        return text_of(self.messages[-1])

    @property
    def text(self):
        return "\n".join(map(text_of, self.messages))

    @property
    def key(self):
        return self.headers.get("authorization", "").removeprefix("Bearer ")


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def words(text):
    return re.findall(r"\s*\S+\s*", text) or ([text] if text else [])


class ModelServer:
    def __init__(self, script="ok", *, name="openai/scripted", usd_per_million=(1, 2)):
        self.script = script
        self.name = name
        self.price = usd_per_million and Price(*(Decimal(str(rate)) for rate in usd_per_million))
        self.requests = []
        self.input_tokens = self.output_tokens = 0
        self.closing = threading.Event()
        self._queued = deque()
        self._lock = threading.Lock()
        self._http = _Http(("127.0.0.1", 0), _Handler)
        self._http.model = self
        self.port = self._http.server_port
        self.api_base = f"http://127.0.0.1:{self.port}/v1"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()

    def queue(self, *replies):
        self._queued.extend(replies)

    @property
    def tokens(self):
        return self.input_tokens + self.output_tokens

    @property
    def usd(self):
        return (self.input_tokens * self.price.input + self.output_tokens * self.price.output) / 10**6

    def settings(self, **more):
        given = {"name": self.name, "api_base": self.api_base, "usd_per_million": self.price}
        return msgspec.convert(given | more, ModelSettings)

    def toml(self, **more):
        """The lines of a [model] table."""
        given = {"name": self.name, "api_base": self.api_base} | more
        lines = [f"{key} = {json.dumps(value)}" for key, value in given.items()]
        if self.price:
            lines.append(f"usd_per_million = {{ input = {self.price.input}, output = {self.price.output} }}")
        return "\n".join(lines) + "\n"

    def reply_to(self, request):
        with self._lock:
            self.requests.append(request)
            reply = self._queued.popleft() if self._queued else self.script
        reply = reply(request) if callable(reply) else reply
        return Say(reply) if isinstance(reply, str) else reply

    def bill(self, input_tokens, output_tokens):
        with self._lock:
            self.input_tokens += input_tokens
            self.output_tokens += output_tokens


class _Http(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True

    def do_POST(self):
        model = self.server.model
        data = self.rfile.read(int(self.headers["content-length"]))
        if len(data) < int(self.headers["content-length"]):
            raise ConnectionResetError
        request = Request(json.loads(data), {name.lower(): value for name, value in self.headers.items()})
        reply = model.reply_to(request)
        if isinstance(reply, Raw):
            return self.send_json(200, reply.body)
        if not self.path.endswith("/chat/completions"):
            reply = Status(404, f"no such path: {self.path}")
        if isinstance(reply, Hang):
            model.closing.wait()
            raise ConnectionResetError
        if isinstance(reply, Status):
            headers = {} if reply.retry_after is None else {"retry-after": reply.retry_after}
            return self.send_json(reply.code, {"error": {"message": reply.message}}, headers)
        return self.say(model, request, reply)

    def say(self, model, request, reply):
        limit = request.body.get("max_completion_tokens") or request.body.get("max_tokens")
        said = words(reply.text)[:limit]
        calls = [
            {
                "id": f"call_{len(model.requests)}_{index}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(arguments)},
            }
            for index, (name, arguments) in enumerate(reply.tools)
        ]
        cut = len(said) < len(words(reply.text))
        finish = reply.finish or ("length" if cut else "tool_calls" if calls else "stop")
        read, wrote = len(request.text.split()) + len(request.messages), len(said) + len(calls)
        model.bill(read, wrote)
        model.closing.wait(reply.delay)
        usage = {"prompt_tokens": read, "completion_tokens": wrote, "total_tokens": read + wrote}
        usage["prompt_tokens_details"] = {"cached_tokens": reply.cached}
        head = {"id": "chatcmpl-scripted", "created": 1, "model": request.body["model"]}
        tail = {"usage": usage} if reply.usage else {}
        if request.body.get("stream"):
            wanted = request.body.get("stream_options", {}).get("include_usage")
            return self.stream(reply, head, deltas(reply, said, calls), finish, wanted and tail)
        message = {"role": "assistant", "content": "".join(said) if said or not calls else None}
        message |= {"tool_calls": calls} if calls else {}
        message |= {"reasoning_content": reply.reasoning} if reply.reasoning else {}
        choices = [{"index": 0, "message": message, "finish_reason": finish}]
        body = head | {"object": "chat.completion", "choices": choices} | tail
        return self.send_json(200, body, broken=reply.broken)

    def stream(self, reply, head, deltas, finish, tail):
        def send(data):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

        def send_chunk(**fields):
            send(f"data: {json.dumps(head | {'object': 'chat.completion.chunk'} | fields)}\n\n".encode())

        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for index, delta in enumerate(deltas):
            self.server.model.closing.wait(reply.pace)
            send_chunk(choices=[{"index": 0, "delta": delta, "finish_reason": None}])
            if index == 1 and reply.gate:
                reply.gate.wait(30)
            if index == 1 and reply.broken:
                break
        if reply.broken:
            raise ConnectionResetError
        send_chunk(choices=[{"index": 0, "delta": {}, "finish_reason": finish}])
        if tail:
            send_chunk(choices=[], **tail)
        send(b"data: [DONE]\n\n")
        send(b"")

    def send_json(self, status, body, headers=None, broken=False):
        data, kind = json.dumps(body).encode(), "application/json"
        if isinstance(body, list):
            events = [
                f"event: {event.get('type', 'message')}\ndata: {json.dumps(event)}\n\n" for event in body
            ]
            data, kind = "".join(events).encode(), "text/event-stream"
        self.send_response(status)
        for name, value in {"content-type": kind, "content-length": len(data), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data[: len(data) // 2] if broken else data)
        self.close_connection |= broken


def deltas(reply, said, calls):
    yield {"role": "assistant", "content": ""}
    yield from ({"reasoning_content": word} for word in words(reply.reasoning))
    yield from ({"content": word} for word in said)
    for index, call in enumerate(calls):
        yield {"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]}
        for piece in words(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
