"""A real HTTP server that answers as a model's provider from a script, and keeps its own bill.

    with ModelServer(lambda request: request.last.upper()) as server:
        server.queue(Status(429), Hang())   # these come first, then the script again
        toml = "[model]\\n" + server.toml()
        ...
        assert server.usd <= cap and server.requests[0].last == "hello"

A script returns text, a Say, a Status, a Hang or a Raw. A token is a word.
It speaks OpenAI's chat completions, and the other APIs that `speaks` names: see provider_apis.py.
"""

import json
import threading
from collections import deque
from dataclasses import dataclass, field
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec

from rsistore.records.settings import ModelSettings, Price
from support import provider_apis
from support.provider_apis import words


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
    retry_after: float | None = 0.01
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    """A reply as it is: one JSON object, a list of events, or the pieces of a stream. It is not billed."""

    body: dict | list
    status: int = 200
    headers: dict = field(default_factory=dict)


class Hang:
    """No answer until the server closes."""


@dataclass
class Request:
    body: dict
    headers: dict
    path: str = ""
    data: bytes = b""

    @property
    def api(self):
        return provider_apis.api_at(self.path)

    @property
    def messages(self):
        return provider_apis.turns(self.body)

    @property
    def last(self):
        return text_of(self.messages[-1])

    @property
    def text(self):
        return "\n".join(map(text_of, self.messages))

    @property
    def key(self):
        given = (self.headers.get(name) for name in ("authorization", "x-api-key", "x-goog-api-key"))
        return next(filter(None, given), "").removeprefix("Bearer ")


def text_of(message):
    content = message.get("content") or message.get("parts") or message.get("output") or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


class ModelServer:
    def __init__(self, script="ok", *, name="openai/scripted", usd_per_million=(1, 2), speaks=("chat",)):
        self.speaks = speaks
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
    request_queue_size = 256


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

    def do_GET(self):
        self.send_json(426 if "upgrade" in self.headers else 404, {"error": {"message": "send a POST"}})

    def do_POST(self):
        model = self.server.model
        data = self.rfile.read(int(self.headers["content-length"]))
        if len(data) < int(self.headers["content-length"]):
            raise ConnectionResetError
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(json.loads(data), headers, self.path, data)
        if request.api not in model.speaks:
            return self.send_json(404, {"error": {"message": f"no such path: {self.path}"}})
        reply = model.reply_to(request)
        if isinstance(reply, Raw) and isinstance(reply.body, list):
            return self.stream(Say(), reply.body, reply.headers)
        if isinstance(reply, Raw):
            return self.send_json(reply.status, reply.body, reply.headers)
        if isinstance(reply, Hang):
            model.closing.wait()
            raise ConnectionResetError
        if isinstance(reply, Status):
            headers = {} if reply.retry_after is None else {"retry-after": reply.retry_after}
            return self.send_json(reply.code, {"error": {"message": reply.message}}, headers | reply.headers)
        return self.say(model, request, reply)

    def say(self, model, request, reply):
        said = words(reply.text)[: provider_apis.reply_limit(request.body)]
        calls = [(f"call_{len(model.requests)}_{index}", *tool) for index, tool in enumerate(reply.tools)]
        read, wrote = len(request.text.split()) + len(request.messages), len(said) + len(calls)
        wrote *= request.api != "embeddings"
        if request.api != "count":
            model.bill(read, wrote)
        model.closing.wait(reply.delay)
        turn = provider_apis.Turn(reply, said, calls, len(said) < len(words(reply.text)), read, wrote)
        whole, events = getattr(provider_apis, request.api)(request, turn)
        if request.body.get("stream") or "alt=sse" in request.path:
            return self.stream(reply, events)
        return self.send_json(200, whole, broken=reply.broken)

    def stream(self, reply, events, headers=None):
        self.begin(
            200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"} | (headers or {})
        )
        first = next((n for n, event in enumerate(events) if provider_apis.has_words(event)), 0)
        for index, event in enumerate(events):
            if reply.pace and provider_apis.has_words(event):
                self.server.model.closing.wait(reply.pace)
            data = provider_apis.encoded(event)
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
            if index == first and reply.gate:
                reply.gate.wait(30)
            if index == first and reply.broken:
                raise ConnectionResetError
        self.wfile.write(b"0\r\n\r\n")

    def send_json(self, status, body, headers=None, broken=False):
        data = provider_apis.compact(body).encode()
        self.begin(
            status, {"content-type": "application/json", "content-length": len(data)} | (headers or {})
        )
        self.wfile.write(data[: len(data) // 2] if broken else data)
        self.close_connection |= broken

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
