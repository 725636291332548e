"""One caller's use of one model: what it may spend, what it sent, and what went wrong."""

import asyncio
import random
import re
import secrets
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import msgspec

from rsistore.errors import RsisError, Stopped
from rsistore.gateway import prices
from rsistore.gateway.chat import BadRequest, Chat, ChatAnswer, ChatTurn, Json
from rsistore.gateway.meter import CallCost, Meter, Role
from rsistore.gateway.provider import Failure, OnDelta, Provider
from rsistore.gateway.recorder import Recorder, ranges
from rsistore.records.trajectories import Call, Trajectory
from rsistore.records.trials import Fault, Usage

# A worst case needs a longest reply, even when nobody asks for one.
REPLY_TOKENS = 32_000
UNLISTED_REPLY_TOKENS = 4096
_UNLISTED_WINDOW = 1_000_000

PROMPT_UNSENT = "the prompt file never reached the model"

_ATTEMPTS = {429: 7, 529: 7, 500: 3, 502: 3, 503: 3, 504: 2}
_FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 60.0
_BUDGET_POLL = 0.02
_STOP_POLL = 0.05
_PLACEHOLDER = re.compile(r"\{\{.*?\}\}|\{%.*?%\}|\$?\{\w*\}|\$\w+")


class Reply(NamedTuple):
    """`finish` is "length" if the reply was cut off."""

    text: str
    finish: str


class Calls(NamedTuple):
    """All that a session saw."""

    trajectory: Trajectory
    usage: Usage
    faults: tuple[Fault, ...]  # plumbing
    provider_failed: bool  # a call failed or hung, and the same conversation got no answer later
    token_limit: bool
    stopped: Stopped | None
    failure: str | None = None  # why `provider_failed`, with no task content
    lost_ms: int = 0  # spent on failed attempts, backing off and waiting for the budget


@dataclass
class _Request:
    chat: Chat
    api: str
    prompt: tuple[int, ...]
    heard_at: float = field(default_factory=time.monotonic)
    streaming: bool = False


class ModelSession:
    """`complete` and `close` are for ordinary threads. All else runs on the gateway's event loop."""

    def __init__(
        self,
        provider: Provider,
        role: Role,
        meter: Meter,
        loop: asyncio.AbstractEventLoop,
        expected_prompt: str | None,
        revoke: Callable[[str], object],
    ) -> None:
        self.token = f"sk-rsis-{secrets.token_hex(20)}"
        self.model = provider.model
        self.conversations: dict[str, list[ChatTurn]] = {}
        self._provider, self._role, self._meter = provider, role, meter
        self._loop, self._revoke = loop, revoke
        self._expected_prompt = expected_prompt
        self._recorder = Recorder()
        self._tasks: set[asyncio.Task[object]] = set()
        self._unanswered: dict[tuple[int, ...], str] = {}
        self._faults: list[str] = []
        self._tokens = 0
        self._slowest = 0.0
        self._lost = 0.0
        self._token_limit = False
        self._stopped: RsisError | None = None
        self._closed = False
        self._calls: Calls | None = None

    def complete(self, messages: list[Json], should_stop: Callable[[], bool] = bool) -> Reply:
        """Raises Stopped if the budget or the provider gives no reply, or once `should_stop` says so."""
        chat = msgspec.convert({"messages": messages}, Chat)
        call = asyncio.run_coroutine_threadsafe(self.serve(chat, "chat", None), self._loop)
        while not (wait([call], _STOP_POLL).done or (should_stop() and call.cancel())):
            pass
        try:
            answer = call.result()
        except CancelledError:
            raise Stopped("interrupted", "a model call was interrupted", "run the command again") from None
        except BadRequest as error:
            if self._stopped:
                raise self._stopped from None
            kind = "request" if error.status == 400 else "provider"
            hint = "check the model's settings and its provider, then run the command again"
            raise Stopped(kind, f"the {self._role}'s model gave no reply: {error}", hint) from None
        return Reply(answer.text, answer.finish)

    def close(self) -> Calls:
        """Revokes the token and ends calls in flight. Calling it again gives the same result."""
        if self._calls is None:
            self._calls = asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        if self._stopped and not isinstance(self._stopped, Stopped):
            raise self._stopped
        return self._calls

    async def serve(self, chat: Chat, api: str, on_delta: OnDelta | None) -> ChatAnswer:
        """Raises Rejected."""
        if self._closed:
            raise BadRequest(401, "invalid_api_key", "this token's trial is over")
        self._check_model(chat.model)
        request = _Request(chat, api, self._recorder.add_prompt(chat))
        with self._in_flight(request):
            answer = await self._retry(request, on_delta)
        for prompt in [prompt for prompt in self._unanswered if request.prompt[: len(prompt)] == prompt]:
            del self._unanswered[prompt]
        return answer

    @contextmanager
    def _in_flight(self, request: _Request) -> Iterator[None]:
        task = asyncio.current_task()
        assert task
        self._tasks.add(task)
        try:
            yield
        except asyncio.CancelledError:
            # An agent that loops until its time is up nearly always has a call open. That is no outage.
            if time.monotonic() - request.heard_at > (self._slowest and max(3 * self._slowest, 1.0)):
                self._unanswered.setdefault(request.prompt, "the provider had not answered in time")
            raise
        finally:
            self._tasks.discard(task)

    async def _retry(self, request: _Request, on_delta: OnDelta | None) -> ChatAnswer:
        async def pass_on(delta: Json) -> None:
            assert on_delta
            self._heard(request)
            request.streaming = True
            await on_delta(delta)

        for attempt in count(1):
            began = time.monotonic()
            try:
                return await self._attempt(request, on_delta and pass_on)
            except Failure as failure:
                if failure.by_caller:
                    raise BadRequest(400, "invalid_request", str(failure)) from None
                self._unanswered[request.prompt] = failure.summary
                self._lost += time.monotonic() - began
                if request.streaming or attempt >= _ATTEMPTS.get(failure.status, 1):
                    raise BadRequest(502, "provider_failed", str(failure)) from None
                pause = _FIRST_PAUSE * 2 ** (attempt - 1) * random.uniform(0.75, 1.25)
                await self._wait(min(pause if failure.wait is None else failure.wait, _LONGEST_PAUSE))
        raise AssertionError

    async def _attempt(self, request: _Request, on_delta: OnDelta | None) -> ChatAnswer:
        chat, by_trial_limit = self._pinned(request.chat)
        window = prices.listing(self.model.name).get("max_input_tokens") or _UNLISTED_WINDOW
        worst_case = prices.worst_cost(self.model, chat.most_input_tokens(window), chat.max_tokens or 0)
        reservation = await self._reserve(worst_case)
        started_ms, began = time.time_ns() // 1_000_000, time.monotonic()
        request.heard_at = began
        answer, usage, error = None, Usage(calls=1), "the caller left before the reply ended"
        try:
            answer = await self._provider.ask(chat, on_delta)
            usage = answer.usage
            self._heard(request)
            self._token_limit |= by_trial_limit and answer.finish == "length"
            return answer
        except Failure as failure:
            usage, error = Usage(calls=int(failure.billed)), str(failure)
            raise
        finally:
            call = Call(
                model=self.model.name,
                api=request.api,
                prompt=ranges(request.prompt),
                reply=self._recorder.add_reply(answer.turn) if answer else None,
                usage=usage,
                started_ms=started_ms,
                elapsed_ms=round((time.monotonic() - began) * 1000),
                finish=answer.finish if answer else None,
                error=None if answer else error,
                toolset=self._recorder.add_toolset(chat),
            )
            self._recorder.calls.append(call)
            self._settle(reservation, worst_case, usage)

    def _pinned(self, chat: Chat) -> tuple[Chat, bool]:
        """The request under the plan's settings, and whether `trial_tokens` shortened its reply."""
        model = self.model
        listed = prices.listing(model.name).get("max_output_tokens")
        default = min(listed, REPLY_TOKENS) if listed else UNLISTED_REPLY_TOKENS
        asked = chat.max_completion_tokens or chat.max_tokens or model.max_tokens or default
        longest = min(asked, model.max_tokens or listed or asked)
        left = model.trial_tokens - self._tokens if model.trial_tokens else longest
        if left <= 0:
            self._token_limit = True
            raise BadRequest(400, "token_limit", f"this trial has used its {model.trial_tokens:,} tokens")
        temperature = chat.temperature if model.temperature is None else float(model.temperature)
        pinned = msgspec.structs.replace(
            chat, max_tokens=min(longest, left), max_completion_tokens=None, n=None, temperature=temperature
        )
        return pinned, left < longest

    async def _reserve(self, worst_case: CallCost) -> str:
        # On the loop, not in a thread: a cancelled call must never leave a reservation open.
        with self._metering():
            while (reservation := self._meter.reserve(self._role, worst_case)) is None:
                await self._wait(_BUDGET_POLL)
            return reservation

    def _settle(self, reservation: str, worst_case: CallCost, usage: Usage) -> None:
        actual = None
        if not usage.calls:
            actual = CallCost(0, None if worst_case.nano_usd is None else 0)
        elif usage.input_tokens is not None and usage.output_tokens is not None:
            actual = CallCost(usage.input_tokens + usage.output_tokens, usage.nano_usd)
        self._tokens += (actual or worst_case).tokens
        declared_free = self.model.usd_per_million or self._provider.kind.startswith("ollama")
        if usage.nano_usd == 0 and not declared_free:
            self._faults.append("tokens at no cost: if the model is free, say so in `usd_per_million`")
        with self._metering():
            self._meter.settle(reservation, actual)

    @contextmanager
    def _metering(self) -> Iterator[None]:
        try:
            yield
        except RsisError as error:
            self._stopped = error
            raise BadRequest(402, "budget_spent", error.message) from None

    async def _wait(self, seconds: float) -> None:
        self._lost += seconds
        await asyncio.sleep(seconds)

    def _heard(self, request: _Request) -> None:
        now = time.monotonic()
        self._slowest = max(self._slowest, now - request.heard_at)
        request.heard_at = now

    def _check_model(self, asked: str | None) -> None:
        # Clients add and strip provider prefixes on the way.
        if asked and asked.rpartition("/")[2] != self.model.name.rpartition("/")[2]:
            self._faults.append(f"the {self._role} asked for a model other than {self.model.name}")
            message = f"only {self.model.name} is on offer; read its name from $RSIS_MODEL"
            raise BadRequest(404, "model_not_found", message)

    def _saw(self, prompt: str) -> bool:
        """Whether all of a prompt was sent, whatever its spacing and whatever filled its placeholders."""
        sent = "".join("".join(message.text.split()) for message in self._recorder.messages)
        return all("".join(piece.split()) in sent for piece in _PLACEHOLDER.split(prompt))

    async def _close(self) -> Calls:
        if not self._closed:
            self._closed = True
            self._revoke(self.token)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._expected_prompt and not self._saw(self._expected_prompt):
            self._faults.append(PROMPT_UNSENT)
        return Calls(
            trajectory=self._recorder.trajectory(),
            usage=self._recorder.usage(),
            faults=tuple(Fault("plumbing", detail) for detail in dict.fromkeys(self._faults)),
            provider_failed=bool(self._unanswered),
            token_limit=self._token_limit,
            stopped=self._stopped if isinstance(self._stopped, Stopped) else None,
            failure=next(iter(self._unanswered.values()), None),
            lost_ms=round(self._lost * 1000),
        )
