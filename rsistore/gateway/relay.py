"""One HTTP request to a provider, whose reply is read as it is passed on."""

import asyncio
import errno
import re
import ssl
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import NamedTuple
from urllib.parse import unquote_plus

import aiohttp
import msgspec
from yarl import URL

from rsistore.gateway import failures
from rsistore.gateway.apis.base import ModelRequest, decode_object, text
from rsistore.gateway.failures import CallFailed, HttpReply
from rsistore.gateway.worst_case import refers
from rsistore.records.lenient import Json, objects_at
from rsistore.store.secrets import Secrets

Headers = list[tuple[str, str]]
Write = Callable[[Headers, bytes], Awaitable[None]]  # a piece of a stream, to the caller

NEVER_SENT = "x-rsis-never-sent"  # on the translator's errors

# What belongs to one connection, or says whose account pays.
_NOT_PASSED = {
    *("connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "expect", "host"),
    *("accept-encoding", "content-encoding", "content-length", "proxy-authorization", "proxy-connection"),
    *("authorization", "api-key", "x-api-key", "x-goog-api-key", "cookie", "set-cookie"),
    *("openai-organization", "openai-project", "x-goog-user-project", "anthropic-workspace-id"),
}
_EVENT_END = re.compile(rb"\r?\n\r?\n")
_LOGIN = re.compile(r"(?<=://)[^/\s]*@")  # in a proxy's address
_EXHAUSTED = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS)


class Outgoing(NamedTuple):
    url: str
    headers: Sequence[tuple[str, str]]
    body: bytes
    proxy: str | None = None
    tls: ssl.SSLContext | None = None


def passed(headers: Iterable[tuple[str, str]]) -> Headers:
    return [(str(name), value) for name, value in headers if name.lower() not in _NOT_PASSED]


def open_client() -> aiohttp.ClientSession:
    async def note_sent(session: object, context: SimpleNamespace, event: object) -> None:
        context.trace_request_ctx["relay"].sent = True

    trace = aiohttp.TraceConfig()
    trace.on_request_headers_sent.append(note_sent)
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("accept", "user-agent"),
        trace_configs=[trace],
    )


class ReplyRelay:
    """`secrets` are masked in errors, and `reply_secrets` in all else."""

    def __init__(
        self, request: ModelRequest, write: Write | None, secrets: Secrets, reply_secrets: Secrets
    ) -> None:
        self.reader = request.reader(request)
        self.sent = False
        self.streaming = False  # the caller has had a part of the reply
        self.heard_at = time.monotonic()
        self.longest_silence = 0.0
        self._request, self._write, self._secrets, self._reply_secrets = (
            request,
            write,
            secrets,
            reply_secrets,
        )
        self._events = 0
        self._error_shown = False

    async def run(
        self, client: aiohttp.ClientSession, outgoing: Outgoing, timeout: float | None
    ) -> HttpReply | None:
        """The reply, or None if it was streamed. `timeout` bounds each silence. Raises CallFailed."""
        try:
            async with (
                asyncio.timeout(timeout) as deadline,
                client.post(
                    URL(outgoing.url, encoded=True),
                    data=outgoing.body,
                    headers=_as_json(outgoing.headers),
                    proxy=outgoing.proxy,
                    ssl=outgoing.tls or True,
                    allow_redirects=False,  # the key goes to one address only
                    trace_request_ctx={"relay": self},
                ) as response,
            ):
                headers = [
                    (name, self._secrets.mask_text(value)) for name, value in passed(response.headers.items())
                ]
                if response.status < 300 and response.content_type == "text/event-stream" and self._write:
                    await self._stream(response, headers, deadline, timeout)
                    return None
                return await self._whole(response, headers)
        except (aiohttp.ClientError, OSError) as error:
            if self.streaming and self.reader.finish and not self.reader.error:
                return None  # all of the reply has come
            raise self._lost(error, timeout) from None

    async def _whole(self, response: aiohttp.ClientResponse, headers: Headers) -> HttpReply:
        body = await response.read()
        self._heard()
        if response.status >= 300:
            reply = HttpReply(response.status, headers, self._secrets.mask(body))
            if NEVER_SENT in response.headers:
                self.sent = False
                raise _never_sent(response.headers[NEVER_SENT], reply)
            failure = self._of_status(reply.status, reply.body.decode(errors="replace"), response)
            failure.reply = reply if failure.detail and response.status >= 400 else None
            raise failure
        body = self._reply_secrets.mask(body)
        # Without `alt=sse`, Gemini sends a stream as one array.
        listed = body.lstrip().startswith(b"[")
        for part in (
            objects_at(decode_object(b'{"all":%b}' % body), "all") if listed else [decode_object(body)]
        ):
            self.reader.read_whole(part or {})
        self._check()
        return HttpReply(response.status, headers, body)

    async def _stream(
        self,
        response: aiohttp.ClientResponse,
        headers: Headers,
        deadline: asyncio.Timeout,
        timeout: float | None,
    ) -> None:
        """Only whole events go on, so that an error can follow them, and no key is cut in two."""
        assert self._write
        held, loop = bytearray(), asyncio.get_running_loop()
        while True:
            chunk = await response.content.readany()
            self._heard()
            searched = max(len(held) - 3, 0)
            held += chunk
            ends = [found.end() for found in _EVENT_END.finditer(held, searched)] if chunk else [len(held)]
            events = [bytes(held[start:end]) for start, end in zip([0, *ends], ends, strict=False)]
            del held[: ends[-1] if ends else 0]
            kept = b""
            for number, event in enumerate(events, 1):
                kept += self._read_event(event, whole=bool(chunk))
                # The first event does not wait while those that came with it are read.
                due = number == len(events) or (self._events and not self.streaming)
                if due and kept and (self.streaming or self._events or not self.reader.error):
                    deadline.reschedule(None)  # a slow caller is not a silent provider
                    self.streaming = True
                    await self._write(headers, kept)
                    kept = b""
            if self.reader.error or not chunk:
                return self._check()
            deadline.reschedule(timeout and loop.time() + timeout)

    def _read_event(self, event: bytes, whole: bool) -> bytes:
        """What the caller gets of it."""
        if self.reader.error:
            return b""
        event = self._reply_secrets.mask(event)
        data = b"\n".join(line[5:] for line in event.splitlines() if line.startswith(b"data:"))
        if data.strip() == b"[DONE]":
            return event if self.reader.finish else b""
        # Gemini may end a stream with an error that is no event.
        if (fields := decode_object(data or event)) is None:
            return event if whole or self.reader.finish else b""
        kept = self.reader.read_event(fields)
        if self.reader.error:
            self._error_shown = b"error" in event
            return self._secrets.mask(event)
        self._events += 1
        return event if kept else b""

    def _check(self) -> None:
        """Raises CallFailed unless the reply is whole."""
        if not (error := self.reader.error):
            if not self.reader.finish:
                raise CallFailed("broken", 502, "the provider's reply was broken", "it ended too soon")
            return
        said = self._secrets.mask_text(msgspec.json.encode(error).decode())
        failure = self._of_status(self.reader.error_status(), said)
        if failure.kind != "rejected" and (self._events or failure.kind == "error"):
            failure = CallFailed("broken", 502, "the provider's reply was broken", said)
        failure.billed |= bool(self._events)
        failure.delivered = self.streaming and self._error_shown
        raise failure

    def _of_status(
        self, status: int, said: str, response: aiohttp.ClientResponse | None = None
    ) -> CallFailed:
        request = self._request
        sent = repr((request.fields, request.headers, unquote_plus(request.query))).lower()
        return failures.of_status(status, response.headers if response else {}, said, sent, refers(request))

    def _lost(self, error: Exception, timeout: float | None) -> CallFailed:
        detail = self._secrets.mask_text(_LOGIN.sub("", str(error)))
        if getattr(error, "errno", None) in _EXHAUSTED:
            return CallFailed("machine", 503, "the gateway could not open a connection", detail)
        if not self.sent:
            return CallFailed("unreachable", 503, "the provider could not be reached", detail)
        if isinstance(error, TimeoutError):
            return CallFailed("silent", 504, f"the provider was silent for {timeout:g} s")
        return CallFailed("broken", 502, "the provider's reply was broken", detail)

    def _heard(self) -> None:
        now = time.monotonic()
        self.longest_silence, self.heard_at = max(self.longest_silence, now - self.heard_at), now


def _as_json(headers: Sequence[tuple[str, str]]) -> Headers:
    """curl calls any body a form."""
    kept = [(name, value) for name, value in headers if name.lower() != "content-type" or "json" in value]
    typed = any(name.lower() == "content-type" for name, _ in kept)
    return kept if typed else [*kept, ("content-type", "application/json")]


def _never_sent(why: str, reply: HttpReply) -> CallFailed:
    body: Json | None = decode_object(reply.body)
    detail = text(body, "error", "message")
    if why == "unreachable":
        return CallFailed("unreachable", 503, "the provider could not be reached", detail)
    if why == "unserved":
        return CallFailed("unserved", 400, "litellm cannot translate the request", detail)
    return CallFailed("machine", 503, "litellm could not make the call", detail)
