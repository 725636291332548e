"""The HTTP endpoint, on a thread of its own."""

import asyncio
import re
import threading
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self, TypeVar

import msgspec
from aiohttp import web

from rsistore.gateway.apis.base import ModelRequest
from rsistore.gateway.apis.chat import ChatRequest
from rsistore.gateway.apis.embeddings import EmbeddingsRequest
from rsistore.gateway.apis.gemini import GeminiCount, GeminiEmbedding, GeminiRequest
from rsistore.gateway.apis.messages import MessagesCount, MessagesRequest
from rsistore.gateway.apis.responses import CompactionRequest, ResponsesCount, ResponsesRequest
from rsistore.gateway.calls import Calls
from rsistore.gateway.failures import CallFailed, HttpReply
from rsistore.gateway.meter import Meter, Role
from rsistore.gateway.metered import GatewayServices
from rsistore.gateway.provider import Provider
from rsistore.gateway.relay import Headers, open_client, passed
from rsistore.gateway.session import ModelSession, Reply
from rsistore.gateway.throttle import RetryPolicy, Throttle
from rsistore.gateway.translator import Translator
from rsistore.limits import MIB, size_text
from rsistore.records.lenient import Json
from rsistore.records.settings import ModelSettings

__all__ = ["Calls", "Gateway", "ModelSession", "OfferedModel", "Reply"]

REQUEST_BYTES = 32 * MIB

# By what follows the version in the path, or for Gemini what follows the model's name.
_APIS: dict[str, type[ModelRequest]] = {
    "chat/completions": ChatRequest,
    "embeddings": EmbeddingsRequest,
    "responses": ResponsesRequest,
    "responses/compact": CompactionRequest,
    "responses/input_tokens": ResponsesCount,
    "messages": MessagesRequest,
    "messages/count_tokens": MessagesCount,
    ":generateContent": GeminiRequest,
    ":streamGenerateContent": GeminiRequest,
    ":countTokens": GeminiCount,
    ":embedContent": GeminiEmbedding,
    ":batchEmbedContents": GeminiEmbedding,
}
# Clients disagree on whether their base address holds the version, so it may be missing.
_PATH = re.compile(r"(?:/(?P<version>v1(?:beta|alpha)?))?/(?P<path>models/.+(?P<action>:\w+)|.*)")
# A receipt holds no task content, so it names a path only by the words that providers use in theirs.
_KNOWN_WORDS = re.compile(
    r"\b(v1\w{0,5}|assistants|audio|batches|cachedContents|chat|completions?|containers|conversations|files"
    r"|images|interactions|messages|moderations|realtime|rerank|responses|skills|threads|uploads?"
    r"|vector_stores|videos)\b|[^/]+"
)

T = TypeVar("T")


class OfferedModel(NamedTuple):
    """`aliases` are patterns of other names that it answers to, such as "claude-*haiku*"."""

    model: ModelSettings
    aliases: Sequence[str] = ()


class Gateway:
    """Serves while it is entered. `variables` holds the real keys, which go to providers only."""

    def __init__(
        self,
        meter: Meter,
        variables: Mapping[str, str],
        warn: Callable[[str], None] = lambda message: None,
        policy: RetryPolicy | None = None,
    ) -> None:
        self.host = "127.0.0.1"
        self.port = 0
        self._meter, self._variables, self._warn = meter, variables, warn
        self._policy = policy or RetryPolicy()
        self._translator = Translator(variables)
        self._providers: dict[ModelSettings, Provider] = {}
        self._throttles: dict[tuple[str | None, ...], Throttle] = {}
        self._sessions: dict[str, ModelSession] = {}
        self._warned: set[str] = set()
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="gateway", daemon=True)
        self._thread.start()
        self._run(self._start())
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            for session in list(self._sessions.values()):
                session.close()
        finally:
            self._translator.close()
            self._run(self._stop())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def check(self, model: ModelSettings) -> None:
        """Raises BadInput if the provider is unknown or its key is missing."""
        with self._lock:
            if model not in self._providers:
                account = model.name, model.api_base, model.api_key_env
                throttle = self._throttles.setdefault(account, Throttle(self._policy))
                self._providers[model] = Provider(model, self._variables, self._translator, throttle)

    def keys(self) -> dict[str, str]:
        """The variables that hold the keys of the models that were checked."""
        with self._lock:
            return {name: key for each in self._providers.values() for name, key in each.keys.items()}

    def throttles(self) -> list[Throttle]:
        with self._lock:
            return list(self._throttles.values())

    def session(
        self,
        model: ModelSettings | OfferedModel,
        role: Role,
        *,
        expected_prompt: str | None = None,
        others: Sequence[OfferedModel] = (),
    ) -> ModelSession:
        """One token for all of these models. A request that names none gets the first."""
        offered = [model if isinstance(model, OfferedModel) else OfferedModel(model), *others]
        for each in offered:
            self.check(each.model)
        offers = [(self._providers[each.model], each.aliases) for each in offered]
        session = ModelSession(offers, role, self._services, expected_prompt, self._sessions.pop)
        self._sessions[session.token] = session
        return session

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self._warn(message)

    async def _start(self) -> None:
        app = web.Application(client_max_size=REQUEST_BYTES)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=1, max_field_size=2**16
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, self.host, 0).start()
        self.port = self._runner.addresses[0][1]
        origin = f"http://{self.host}:{self.port}"
        self._services = GatewayServices(
            origin, self._loop, open_client(), self._meter, asyncio.Lock(), self._translator, self._warn_once
        )

    async def _stop(self) -> None:
        await self._runner.cleanup()
        await self._services.client.close()
        leftovers = asyncio.all_tasks() - {asyncio.current_task()}
        for task in leftovers:
            task.cancel()
        await asyncio.gather(*leftovers, return_exceptions=True)
        await self._loop.shutdown_asyncgens()

    async def _handle(self, http: web.Request) -> web.StreamResponse:
        route = _PATH.fullmatch(http.path)
        api = _APIS.get(route["action"] or route["path"]) if route else None
        dialect = api or _dialect(http)
        stream = web.StreamResponse()

        async def write(headers: Headers, data: bytes) -> None:
            """The headers wait for the first event, so that an early failure still gets its own status."""
            with suppress(ConnectionError):  # the caller left, which cancels this handler
                if not stream.prepared:
                    stream.headers.extend(headers)
                    await stream.prepare(http)
                await stream.write(data)

        try:
            session, bridge_id = self._session_of(http)
            if route and http.method == "GET" and route["path"].partition("/")[0] == "models":
                return _json(_models(session, dialect, route["path"].partition("/")[2]))
            with session.refusing(dialect.api, probe=http.method != "POST"):
                if not (route and api and http.method == "POST"):
                    raise _unknown_path(http)
                request = await _read(api, route, http)
            reply = (await session.serve(request, write, bridge_id)).reply
        except CallFailed as failure:
            if stream.prepared:
                if not failure.delivered:
                    await write([], dialect.error_event(failure))
                return stream
            response = (
                _response(failure.reply) if failure.reply else _json(dialect.error(failure), failure.status)
            )
            if (
                failure.transient or not failure.reply
            ):  # it was retried here. The official clients honour this.
                response.headers["x-should-retry"] = "false"
            return response
        return _response(reply) if reply else stream

    def _session_of(self, http: web.Request) -> tuple[ModelSession, str]:
        headers = http.headers
        bearer = headers.get("authorization", "").rpartition(" ")[2]
        for given in (bearer, headers.get("x-api-key"), headers.get("x-goog-api-key"), http.query.get("key")):
            token, _, bridge_id = (given or "").partition(".")
            if session := self._sessions.get(token):
                return session, bridge_id
        summary = "send the token in $OPENAI_API_KEY; it lasts for one trial"
        raise CallFailed("rejected", 401, summary).coded("invalid_api_key")


async def _read(api: type[ModelRequest], route: re.Match[str], http: web.Request) -> ModelRequest:
    too_large = CallFailed("unserved", 413, f"the gateway takes requests of up to {size_text(REQUEST_BYTES)}")
    if (http.content_length or 0) > REQUEST_BYTES:
        raise too_large.coded("too_large")
    query = "&".join(pair for pair in http.rel_url.raw_query_string.split("&") if not pair.startswith("key="))
    try:
        request = api(
            route["path"], await http.read(), passed(http.headers.items()), query, route["version"] or ""
        )
        _ = request.messages
    except web.HTTPRequestEntityTooLarge:
        raise too_large.coded("too_large") from None
    except (ValueError, RecursionError, web.RequestPayloadError) as error:
        raise CallFailed("rejected", 400, "the request is not a JSON object", str(error)) from None
    return request


def _dialect(http: web.Request) -> type[ModelRequest]:
    """Whose errors the caller expects, where the path does not say."""
    if "anthropic-version" in http.headers or http.path.startswith("/v1/messages"):
        return MessagesRequest
    return GeminiRequest if "x-goog-api-key" in http.headers or "/v1beta/" in http.path else ChatRequest


def _unknown_path(http: web.Request) -> CallFailed:
    named = _KNOWN_WORDS.sub(lambda word: word[1] or "…", http.path)[:80]
    # 426 tells a client that would rather have a WebSocket to use plain HTTP.
    status = 426 if "upgrade" in http.headers else 404
    summary = f"the gateway does not serve {named}"
    return CallFailed("unserved", status, summary, f"{http.method} {http.path[:200]}").coded("unknown_url")


def _models(session: ModelSession, dialect: type[ModelRequest], one: str) -> Json:
    names = [one] if one else [model.name for model in session.models]
    if dialect is GeminiRequest:
        listed: list[Json] = [{"name": f"models/{name}"} for name in names]
        return listed[0] if one else {"models": listed}
    listed = [{"id": name, "object": "model", "type": "model", "owned_by": "rsistore"} for name in names]
    return listed[0] if one else {"object": "list", "data": listed, "has_more": False}


def _response(reply: HttpReply) -> web.Response:
    return web.Response(body=reply.body, status=reply.status, headers=reply.headers)


def _json(body: Json, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(body), status=status, content_type="application/json")
