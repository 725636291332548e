"""One caller's token: which models it reaches, and what passed under it."""

import asyncio
import secrets
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, wait
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from typing import NamedTuple

from rsistore.errors import Stopped
from rsistore.gateway.apis.base import ModelRequest, text
from rsistore.gateway.bridge import Bridge, check_translatable
from rsistore.gateway.calls import PROMPT_UNSENT, CallLog, Calls
from rsistore.gateway.failures import CallFailed
from rsistore.gateway.meter import Role
from rsistore.gateway.metered import GatewayServices, MeteredModel, PathMissing, Served
from rsistore.gateway.provider import Provider
from rsistore.gateway.relay import Write
from rsistore.gateway.structured import has_structured_output, with_schema
from rsistore.records.lenient import Json, objects_at
from rsistore.records.trajectories import Call
from rsistore.records.trials import Usage

__all__ = ["PROMPT_UNSENT", "ModelSession", "Reply"]

_OWN_REPLY_TOKENS = 32_000  # for rsistore's own calls, where the API needs a limit
_STOP_POLL = 0.05
_MOST_REFUSALS = 100  # that are recorded; they cost a caller nothing


class Reply(NamedTuple):
    """`finish` is "length" if the reply was cut off."""

    text: str
    finish: str


class ModelSession:
    """`complete` and `close` are for ordinary threads. All else runs on the gateway's event loop.

    `offers` pairs each model with the patterns of other names that it answers to. The first is the default.
    """

    def __init__(
        self,
        offers: Sequence[tuple[Provider, Sequence[str]]],
        role: Role,
        services: GatewayServices,
        expected_prompt: str | None,
        revoke: Callable[[str], object],
    ) -> None:
        self.token = f"sk-rsis-{secrets.token_hex(20)}"
        self.models = [provider.model for provider, _ in offers]
        self.model = self.models[0]
        self._role, self._services, self._revoke = role, services, revoke
        self._expected_prompt = expected_prompt
        self._log = CallLog()
        self._offers = [(MeteredModel(each, role, self._log, services), names) for each, names in offers]
        self._default = self._offers[0][0]
        self._bridges: dict[str, Bridge] = {}
        self._histories: dict[str, list[Json]] = {}
        self._tasks: set[asyncio.Task[object]] = set()
        self._refusals = 0
        self._closed = False
        self._calls: Calls | None = None

    @property
    def has_structured_output(self) -> bool:
        return has_structured_output(self._default.provider)

    def complete(
        self,
        messages: Sequence[Mapping[str, str]],
        should_stop: Callable[[], bool] = bool,
        schema: Json | None = None,
    ) -> Reply:
        """Raises Stopped if the budget or the provider gives no reply, or once `should_stop` says so."""
        provider = self._default.provider
        longest = min(provider.listed.get("max_output_tokens") or provider.reply_allowance, _OWN_REPLY_TOKENS)
        request = provider.api.asking(messages, longest)
        if schema:
            request = with_schema(request, schema)
        if not self.model.max_tokens:
            request = type(request)(request.path, request.body(request.limited(longest, provider.modern)))
        call = asyncio.run_coroutine_threadsafe(self.serve(request, None), self._services.loop)
        while not (wait([call], _STOP_POLL).done or (should_stop() and call.cancel())):
            pass
        try:
            reader = call.result().reader
        except CancelledError:
            raise Stopped("interrupted", "a model call was interrupted", "run the command again") from None
        except CallFailed as failure:
            if self._log.stopped:
                raise self._log.stopped from None
            kind = "request" if failure.by == "caller" else "provider"
            hint = "check the model's settings and its provider, then run the command again"
            raise Stopped(kind, f"the {self._role}'s model gave no reply: {failure}", hint) from None
        message = reader.message()
        return Reply(message.text if message else "", reader.finish or "stop")

    def close(self) -> Calls:
        """Revokes the token and ends calls in flight. Calling it again gives the same result."""
        if self._calls is None:
            self._calls = asyncio.run_coroutine_threadsafe(self._close(), self._services.loop).result()
        if self._log.stopped and not isinstance(self._log.stopped, Stopped):
            raise self._log.stopped
        return self._calls

    async def serve(self, request: ModelRequest, write: Write | None, bridge_id: str = "") -> Served:
        """`bridge_id` marks a request that litellm has translated from another. Raises CallFailed."""
        if self._closed or (bridge_id and bridge_id not in self._bridges):
            raise CallFailed("rejected", 401, "this token's trial is over").coded("invalid_api_key")
        with self._in_flight():
            if bridge_id:
                return await self._serve_translated(self._bridges[bridge_id], request, write)
            with self.refusing(request.api):
                model = self._choose(request.model)
                if request.fields.get("background") is True and not request.stream:
                    raise CallFailed("unserved", 400, "the gateway cannot meter a response in the background")
                if any(name != model.provider.model_id for name in _advisors(request)):
                    summary = f"the {self._role} asked for an advisor other than {model.model.name}"
                    raise CallFailed("unserved", 404, summary).coded("model_not_found")
                if not model.provider.service and not request.free:
                    check_translatable(request, {})
            if model.provider.speaks(request):
                with suppress(PathMissing):
                    return await model.call(request, write, request.api)
            return await self._translate(Bridge(model, request), write)

    @contextmanager
    def refusing(self, api: str, *, probe: bool = False) -> Iterator[None]:
        """Records a request that is refused before it reaches a provider."""
        try:
            yield
        except CallFailed as failure:
            self._note_refusal(failure, self._default, api, probe)
            raise

    def _note_refusal(self, failure: CallFailed, model: MeteredModel, api: str, probe: bool = False) -> None:
        self._refusals += 1
        if self._refusals <= _MOST_REFUSALS or (failure.by == "gateway" and not (probe or self._log.faults)):
            now_ms = time.time_ns() // 1_000_000
            self._log.note_failure(failure, model.provider, now_ms, probe=probe)
            call = Call(model.model.name, api, (), None, Usage(), now_ms, 0, error=str(failure))
            self._log.recorder.add_call(call, ())

    async def _translate(self, bridge: Bridge, write: Write | None) -> Served:
        self._bridges[bridge.id] = bridge
        try:
            return await bridge.cross(self._services, f"{self.token}.{bridge.id}", write, self._histories)
        except CallFailed as failure:
            if not bridge.failure:
                self._note_refusal(failure, bridge.model, bridge.request.api)
            raise
        finally:
            del self._bridges[bridge.id]

    async def _serve_translated(self, bridge: Bridge, request: ModelRequest, write: Write | None) -> Served:
        if bridge.model.provider.speaks(request):
            bridge.mark_failed_tools(request)
            try:
                return await bridge.model.call(request, write, bridge.request.api)
            except CallFailed as failure:
                bridge.failure = failure
                raise
            except PathMissing:
                pass
        raise CallFailed("unserved", 404, f"the provider has no {request.api} API")

    def _choose(self, asked: str | None) -> MeteredModel:
        if not asked:
            return self._default
        bare = asked.rpartition("/")[2]  # clients add and strip provider prefixes on the way
        by_name = (model for model, _ in self._offers if asked in (model.model.name, model.provider.model_id))
        by_ending = (model for model, _ in self._offers if bare == model.model.name.rpartition("/")[2])
        by_alias = (
            model
            for model, aliases in self._offers
            if any(fnmatchcase(name, alias) for alias in aliases for name in (asked, bare))
        )
        if model := next(by_name, None) or next(by_ending, None) or next(by_alias, None):
            return model
        offered = " or ".join(model.name for model in self.models)
        summary = f"the {self._role} asked for a model other than {offered}"
        detail = f"{asked[:200]!r} is not on offer; read the name from $RSIS_MODEL"
        raise CallFailed("unserved", 404, summary, detail).coded("model_not_found")

    @contextmanager
    def _in_flight(self) -> Iterator[None]:
        task = asyncio.current_task()
        assert task
        self._tasks.add(task)
        try:
            yield
        finally:
            self._tasks.discard(task)

    async def _close(self) -> Calls:
        if not self._closed:
            self._closed = True
            self._revoke(self.token)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        return self._log.calls(self._expected_prompt)


def _advisors(request: ModelRequest) -> list[str]:
    """The models that Anthropic's advisor tool would consult, each at a price of its own."""
    tools = objects_at(request.fields, "tools")
    return [text(tool, "model") for tool in tools if text(tool, "type").startswith("advisor")]
