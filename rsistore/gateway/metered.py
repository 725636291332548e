"""One caller's calls to one model: each is limited, reserved, sent, retried and settled."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from itertools import count
from typing import NamedTuple

import aiohttp
from msgspec.structs import replace

from rsistore.errors import RsisError
from rsistore.gateway.apis.base import ModelRequest, ReplyReader, text
from rsistore.gateway.calls import CallLog
from rsistore.gateway.failures import CallFailed, HttpReply
from rsistore.gateway.meter import CallCost, Meter, Role
from rsistore.gateway.provider import Provider
from rsistore.gateway.recorder import Places
from rsistore.gateway.relay import ReplyRelay, Write
from rsistore.gateway.translator import Translator
from rsistore.gateway.worst_case import refers, worst_case
from rsistore.records.lenient import Json
from rsistore.records.trajectories import Call, Message
from rsistore.records.trials import Usage

_POLL_SECONDS = 0.02
_NOTICED_PAUSE = 3  # seconds
_NO_SUCH_PATH = (404, 405, 501)


class GatewayServices(NamedTuple):
    """What all sessions of one gateway share."""

    origin: str
    loop: asyncio.AbstractEventLoop
    client: aiohttp.ClientSession
    meter: Meter
    budget_queue: asyncio.Lock
    translator: Translator
    warn: Callable[[str], None]


class Served(NamedTuple):
    """`reply` is None if it was streamed."""

    reply: HttpReply | None
    reader: ReplyReader


class PathMissing(Exception):
    """The provider does not have this API after all."""


class _Plan(NamedTuple):
    changes: Json
    worst: CallCost
    by_trial_limit: bool  # `trial_tokens` shortened the reply


class MeteredModel:
    def __init__(self, provider: Provider, role: Role, log: CallLog, services: GatewayServices) -> None:
        self.provider, self.model = provider, provider.model
        self._role, self._log, self._services = role, log, services
        self._tokens = 0
        self._stored: dict[str, tuple[Places, int | None]] = {}  # by response id: its history and tokens

    async def call(self, request: ModelRequest, write: Write | None, api: str) -> Served:
        """`api` is the caller's, if the request was translated from it. Raises CallFailed or PathMissing."""
        earlier, recalled = self._stored.get(text(request.fields, "previous_response_id"), ((), None))
        prompt = () if request.free else self._log.recorder.add_prompt(self._with_history(request, earlier))
        throttle, began = self.provider.throttle, time.monotonic()
        for tries in count(1):
            relay = ReplyRelay(request, write, self.provider.secrets, self.provider.reply_secrets)
            started_ms = time.time_ns() // 1_000_000
            try:
                return await self._attempt(request, api, prompt, recalled, relay)
            except CallFailed as failure:
                again = not relay.streaming and throttle.policy.allows(
                    failure, tries, time.monotonic() - began
                )
                self._log.note_failure(failure, self.provider, started_ms, prompt, relay, retried=again)
                if failure.by == "provider" and not (again and failure.kind == "busy"):
                    throttle.busy_since = None  # waiting will not mend it
                if not again:
                    raise
                if failure.kind == "busy":
                    if throttle.note_busy(failure.wait) >= _NOTICED_PAUSE:
                        self._services.warn(
                            f"{self.model.name} is rate-limited or overloaded, so calls are slowed down"
                        )
                else:
                    await self._wait(failure.wait or throttle.policy.pause(tries))
            except asyncio.CancelledError:
                if not relay.reader.finish:
                    self._log.note_failure(abandoned(), self.provider, started_ms, prompt, relay)
                raise
        raise AssertionError

    async def start_translator(self) -> None:
        if not self._services.translator.ready:
            with self._waiting():
                try:
                    await asyncio.to_thread(self._services.translator.start)
                except RsisError as error:
                    raise CallFailed("machine", 503, "litellm did not start", error.message) from None

    async def _attempt(
        self, request: ModelRequest, api: str, prompt: Places, recalled: int | None, relay: ReplyRelay
    ) -> Served:
        provider, throttle = self.provider, self.provider.throttle
        plan = self._plan(request, recalled)
        if not provider.service:
            await self.start_translator()
        async with self._first_in(throttle.queue):
            while throttle.closed:
                await self._wait(_POLL_SECONDS)
        throttle.in_flight += 1
        try:
            if request.free:
                served = Served(await self._send(request, plan, relay), relay.reader)
                self._log.make_up_for(provider, prompt)
                return served
            return await self._paid(request, api, prompt, plan, relay)
        finally:
            throttle.in_flight -= 1

    async def _paid(
        self, request: ModelRequest, api: str, prompt: Places, plan: _Plan, relay: ReplyRelay
    ) -> Served:
        # On the loop, not in a thread: a cancelled call must never leave a reservation open.
        async with self._first_in(self._services.budget_queue):
            with self._metering():
                while (reservation := self._services.meter.reserve(self._role, plan.worst)) is None:
                    await self._wait(_POLL_SECONDS)
        started_ms, began = time.time_ns() // 1_000_000, time.monotonic()
        reader, failure, missing = relay.reader, None, False
        try:
            return Served(await self._send(request, plan, relay), reader)
        except CallFailed as failed:
            failure = failed
            if failed.by != "caller":
                self._log.note_lost(began)
            raise
        except PathMissing:
            missing = True
            raise
        except ValueError as error:  # such as a header that HTTP cannot carry
            failure = CallFailed("unserved", 400, "the gateway cannot pass the call on", type(error).__name__)
            failure.billed = True
            raise failure from None
        except asyncio.CancelledError:
            failure = None if reader.finish else abandoned()  # some clients leave at the last event
            raise
        finally:
            billed = relay.sent and not missing and (failure is None or failure.billed)
            usage, actual = self._usage(reader, billed, plan.worst)
            if not missing:
                elapsed_ms = round((time.monotonic() - began) * 1000)
                call = Call(self.model.name, api, (), None, usage, started_ms, elapsed_ms)
                self._record(call, request, prompt, relay, failure)
                self._log.token_limit |= plan.by_trial_limit and reader.finish == "length"
            self._tokens += (actual or plan.worst).tokens
            with self._metering():
                self._services.meter.settle(reservation, actual)

    async def _send(self, request: ModelRequest, plan: _Plan, relay: ReplyRelay) -> HttpReply | None:
        relay.heard_at = time.monotonic()
        outgoing = self.provider.outgoing(request, plan.changes)
        try:
            return await relay.run(self._services.client, outgoing, float(self.model.timeout))
        except CallFailed as failure:
            if failure.status in _NO_SUCH_PATH and self.provider.lacks_path(request, refers(request)):
                raise PathMissing from None
            if not self.provider.service:
                failure.reply = None  # litellm's words are in no API's form
            if failure.status in (403, *_NO_SUCH_PATH) and not self.provider.must_offer(request):
                summary = f"{self.model.name} does not take this kind of call"
                raise CallFailed("unserved", failure.status, summary, failure.detail) from None
            raise

    def _plan(self, request: ModelRequest, recalled: int | None) -> _Plan:
        """Only what rsis.toml sets is changed."""
        model, provider = self.model, self.provider
        left = None if request.free or not model.trial_tokens else model.trial_tokens - self._tokens
        if left is not None and left <= 0:
            raise self._out_of_tokens()
        changes: Json = {}
        longest = request.reply_tokens()
        most = provider.listed.get("max_output_tokens")
        limit = min(filter(None, (model.max_tokens, left)), default=None) if request.generates else None
        shortened = bool(limit and limit < (longest or most or limit + 1))
        if limit and shortened:
            try:
                changes = request.limited(limit, provider.modern)
            except CallFailed:
                if limit == left:
                    raise self._out_of_tokens() from None
                raise
            longest = changes.get("max_output_tokens", limit) if changes else None
        if request.generates and model.temperature is not None and provider.takes_temperature(request):
            changes |= request.at_temperature(float(model.temperature), changes)
        # No reply is longer than the whole context, whatever the caller allows.
        reply = min(longest or most or provider.reply_allowance, provider.window + (most or 0))
        worst = worst_case(request, reply, provider.window, recalled)
        cost = provider.prices.worst(worst.most)
        if request.generates and not (longest or most):
            worst.unbounded.append(
                "sets no limit on its reply, and none is listed: set the model's `max_tokens`"
            )
        for cause in worst.unbounded if cost.nano_usd and not request.free else ():
            self._services.warn(f"the budget may be passed by a call to {model.name}, which {cause}")
        return _Plan(changes, cost, shortened and limit == left)

    def _usage(self, reader: ReplyReader, billed: bool, worst: CallCost) -> tuple[Usage, CallCost | None]:
        """With what to settle for. None leaves the worst case standing."""
        if used := reader.consumed():
            cost = self.provider.prices.cost(used)
            self.provider.reply_allowance = max(self.provider.reply_allowance, used.output)
            if cost.nano_usd == 0 and not (
                self.model.usd_per_million or self.provider.kind.startswith("ollama")
            ):
                self._log.faults.append(
                    "tokens at no cost: if the model is free, say so in `usd_per_million`"
                )
            return Usage(1, used.input, used.cached, used.output, cost.nano_usd), cost
        return (Usage(calls=1), None) if billed else (Usage(), CallCost(0, worst.nano_usd and 0))

    def _record(
        self, call: Call, request: ModelRequest, prompt: Places, relay: ReplyRelay, failure: CallFailed | None
    ) -> None:
        recorder, reader = self._log.recorder, relay.reader
        message = None if failure else reader.message()
        reply = recorder.add_reply(message, prompt) if message else None
        ending = {"error": str(failure)} if failure else {"finish": reader.finish}
        recorder.add_call(replace(call, reply=reply, toolset=recorder.add_toolset(request), **ending), prompt)
        if failure:
            return
        self.provider.note_answer(request)
        self._log.note_answer(self.provider, prompt, relay)
        if reader.id and reply is not None:
            used = reader.consumed()
            self._stored[reader.id] = (
                (*prompt[_instructions(request) :], reply),
                used and used.input + used.output,
            )

    def _with_history(self, request: ModelRequest, earlier: Places) -> list[Message]:
        known, first = self._log.recorder.messages, _instructions(request)
        return [*request.messages[:first], *(known[place] for place in earlier), *request.messages[first:]]

    def _out_of_tokens(self) -> CallFailed:
        self._log.token_limit = True
        summary = f"this trial has used its {self.model.trial_tokens:,} tokens"
        return CallFailed("limit", 400, summary).coded("token_limit")

    async def _wait(self, seconds: float) -> None:
        with self._waiting():
            await asyncio.sleep(seconds)

    @asynccontextmanager
    async def _first_in(self, queue: asyncio.Lock) -> AsyncIterator[None]:
        """Calls go on in the order in which they came, and only the first keeps asking whether it may."""
        with self._waiting() if queue.locked() else nullcontext():
            await queue.acquire()
        try:
            yield
        finally:
            queue.release()

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        finally:
            self._log.note_lost(began)

    @contextmanager
    def _metering(self) -> Iterator[None]:
        try:
            yield
        except RsisError as error:
            self._log.stopped = error
            raise CallFailed("limit", 402, "the budget stopped the call", error.message).coded(
                "budget_spent"
            ) from None


def _instructions(request: ModelRequest) -> int:
    """How many of its messages a later response does not inherit."""
    return int(bool(text(request.fields, "instructions")))


def abandoned() -> CallFailed:
    return CallFailed("abandoned", 499, "the caller left before the reply ended")
