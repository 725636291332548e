"""The HTTP endpoint, on a thread of its own."""

import asyncio
import threading
from collections.abc import Coroutine, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Self, TypeVar

import msgspec
from aiohttp import web

from rsistore.gateway.apis.base import Exchange
from rsistore.gateway.apis.completions import Completions
from rsistore.gateway.apis.messages import Messages
from rsistore.gateway.apis.responses import Responses
from rsistore.gateway.chat import BadRequest, Json
from rsistore.gateway.library import close_connections, warm_up
from rsistore.gateway.meter import Meter, Role
from rsistore.gateway.provider import Provider
from rsistore.gateway.session import Calls, ModelSession, Reply
from rsistore.limits import MIB, size_text
from rsistore.records.settings import ModelSettings

__all__ = ["Calls", "Gateway", "ModelSession", "Reply"]

REQUEST_BYTES = 32 * MIB

_APIS: dict[str, type[Exchange]] = {
    "/v1/chat/completions": Completions,
    "/v1/responses": Responses,
    "/v1/messages": Messages,
}

T = TypeVar("T")


class Gateway:
    """Serves while it is entered. `variables` holds the real keys, which go to providers only."""

    def __init__(self, meter: Meter, variables: Mapping[str, str]) -> None:
        self.host = "127.0.0.1"
        self.port = 0
        self._meter = meter
        self._variables = variables
        self._providers: dict[ModelSettings, Provider] = {}
        self._sessions: dict[str, ModelSession] = {}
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
            self._run(self._stop())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def check(self, model: ModelSettings) -> None:
        """Raises BadInput if the provider is unknown or its key is missing. The first check takes seconds."""
        with self._lock:
            if model not in self._providers:
                self._providers[model] = Provider(model, self._variables)
                self._run(warm_up())

    def keys(self) -> dict[str, str]:
        """The variables that hold the keys of the models that were checked."""
        with self._lock:
            return {name: key for each in self._providers.values() for name, key in each.keys.items()}

    def session(
        self, model: ModelSettings, role: Role, *, expected_prompt: str | None = None
    ) -> ModelSession:
        self.check(model)
        provider, revoke = self._providers[model], self._sessions.pop
        session = ModelSession(provider, role, self._meter, self._loop, expected_prompt, revoke)
        self._sessions[session.token] = session
        return session

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _start(self) -> None:
        app = web.Application(client_max_size=REQUEST_BYTES)
        for path, api in _APIS.items():
            app.router.add_post(path, partial(self._handle, api))
        app.router.add_get("/v1/models", self._list_models)
        app.router.add_route("*", "/{path:.*}", _unknown_path)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=1)
        await self._runner.setup()
        await web.TCPSite(self._runner, self.host, 0).start()
        self.port = self._runner.addresses[0][1]

    async def _stop(self) -> None:
        await self._runner.cleanup()
        await close_connections()
        leftovers = asyncio.all_tasks() - {asyncio.current_task()}
        for task in leftovers:
            task.cancel()
        await asyncio.gather(*leftovers, return_exceptions=True)
        await self._loop.shutdown_asyncgens()

    def _session_of(self, request: web.Request) -> ModelSession:
        bearer = request.headers.get("authorization", "").rpartition(" ")[2]
        if session := self._sessions.get(bearer) or self._sessions.get(request.headers.get("x-api-key", "")):
            return session
        raise BadRequest(401, "invalid_api_key", "send the token in $OPENAI_API_KEY; it lasts for one trial")

    async def _handle(self, api: type[Exchange], request: web.Request) -> web.StreamResponse:
        try:
            session = self._session_of(request)
            exchange = await _read(api, request, session)
            if exchange.chat.stream:
                return await _stream(session, exchange, request)
            return _json(exchange.whole(await session.serve(exchange.chat, api.api, None)))
        except BadRequest as error:
            return _json(api.error(error), error.status)

    async def _list_models(self, request: web.Request) -> web.Response:
        try:
            name = self._session_of(request).model.name
        except BadRequest as error:
            return _json(Exchange.error(error), error.status)
        return _json({"object": "list", "data": [{"id": name, "object": "model", "owned_by": "rsistore"}]})


async def _read(api: type[Exchange], request: web.Request, session: ModelSession) -> Exchange:
    try:
        return api(await request.read(), session.conversations)
    except web.HTTPRequestEntityTooLarge:
        raise BadRequest(413, "too_large", f"a request may hold {size_text(REQUEST_BYTES)}") from None
    except (ValueError, RecursionError) as error:
        raise BadRequest(
            400, "invalid_request", f"the rsis gateway cannot serve this request: {error}"
        ) from None


async def _stream(session: ModelSession, exchange: Exchange, request: web.Request) -> web.StreamResponse:
    """The headers wait for the first event, so that an early failure still gets its own status."""
    response = web.StreamResponse(headers={"content-type": "text/event-stream", "cache-control": "no-cache"})

    async def send(events: Iterable[bytes]) -> None:
        with suppress(ConnectionError):  # the caller left, which cancels this handler
            await response.prepare(request)
            await response.write(b"".join(events))

    try:
        answer = await session.serve(exchange.chat, exchange.api, lambda delta: send(exchange.events(delta)))
        await send(exchange.last_events(answer))
    except BadRequest as error:
        if not response.prepared:
            raise
        await send([exchange.error_event(error)])
    return response


async def _unknown_path(request: web.Request) -> web.Response:
    error = BadRequest(404, "unknown_url", f"the rsis gateway serves POST at {', '.join(_APIS)}")
    return _json(Exchange.error(error), error.status)


def _json(body: Json, status: int = 200) -> web.Response:
    # The gateway has retried already. The official clients honour this header.
    headers = {"x-should-retry": "false"}
    return web.Response(
        body=msgspec.json.encode(body), status=status, content_type="application/json", headers=headers
    )
