"""One attempt at a call, through litellm. No other module holds a real key."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

import msgspec

from rsistore.errors import BadInput
from rsistore.gateway import prices
from rsistore.gateway.chat import Chat, ChatAnswer, ChatTurn, Json
from rsistore.gateway.library import complete, load_litellm
from rsistore.records.base import DOLLAR
from rsistore.records.settings import ModelSettings
from rsistore.records.trials import Usage
from rsistore.store.secrets import Secrets

OnDelta = Callable[[Json], Awaitable[None]]

# Some providers answer 400 when the fault is the account's.
_ACCOUNT_TROUBLE = re.compile(r"credit balance|billing|usage limits|api key not valid", re.IGNORECASE)
_ERROR_CHARACTERS = 2000


class Failure(Exception):
    """`summary` is safe for a receipt. `detail` holds no key, but may quote the request."""

    def __init__(
        self, status: int, summary: str, detail: str = "", *, billed: bool = True, wait: float | None = None
    ) -> None:
        super().__init__(f"{summary}: {detail}" if detail else summary)
        self.status = status
        self.summary = summary
        self.billed = billed  # whether the provider may have charged for it
        self.wait = wait

    @property
    def by_caller(self) -> bool:
        return self.status in (400, 413, 422)


class Provider:
    def __init__(self, model: ModelSettings, variables: Mapping[str, str]) -> None:
        self.model = model
        self.price = prices.price_of(model)
        try:
            self.kind: str = load_litellm().get_llm_provider(model.name, api_base=model.api_base)[1]
        except load_litellm().BadRequestError:
            hint = 'put the provider first, as in "openai/gpt-5-mini"; for a local server, "openai/NAME"'
            raise BadInput("model", f"litellm knows no provider for the model {model.name!r}", hint) from None
        self.keys = self._find_key(variables)  # by its variable's name; empty if it needs none
        self._key = next(iter(self.keys.values()), None)
        self._secrets = Secrets({"API_KEY": self._key} if self._key else {})

    async def ask(self, chat: Chat, on_delta: OnDelta | None) -> ChatAnswer:
        """Streams if `on_delta` is given. The model's timeout bounds each silence. Raises Failure."""
        request = msgspec.to_builtins(chat) | {
            "model": self.model.name,
            "api_base": self.model.api_base,
            "api_key": self._key or ("no-key-needed" if self.model.api_base else None),
            "timeout": float(self.model.timeout),
            "max_retries": 0,  # a retry needs a reservation of its own
            "drop_params": True,
            "stream": bool(on_delta),
        }
        for message in request["messages"]:
            message.pop("is_error", None)  # for the trajectory only: chat completions has no such field
        try:
            async with asyncio.timeout(request["timeout"]) as deadline:
                if on_delta:
                    return await self._stream(request, on_delta, deadline)
                response = await complete(request)
                return self._answer(response, getattr(response, "usage", None))
        except Exception as error:
            raise self._failure(error) from None

    async def _stream(self, request: Json, on_delta: OnDelta, deadline: asyncio.Timeout) -> ChatAnswer:
        chunks = []
        stream = await complete(request | {"stream_options": {"include_usage": True}})
        async with stream:
            async for chunk in stream:
                chunks.append(chunk)
                deadline.reschedule(None)
                if chunk.choices:
                    await on_delta(chunk.choices[0].delta.model_dump(exclude_none=True))
                deadline.reschedule(asyncio.get_running_loop().time() + request["timeout"])
        # litellm makes up a finish reason and estimates usage when the provider sent none.
        if not (stream.received_finish_reason or stream.intermittent_finish_reason):
            raise EOFError("the stream ended before the reply did")
        reported = any(getattr(getattr(chunk, "usage", None), "prompt_tokens", 0) for chunk in stream.chunks)
        usage = getattr(chunks[-1], "usage", None) if reported else None
        return self._answer(
            load_litellm().stream_chunk_builder(chunks, logging_obj=stream.logging_obj), usage
        )

    def _answer(self, response: Any, usage: Any) -> ChatAnswer:
        choice = response.choices[0].model_dump(exclude_none=True)
        turn = msgspec.convert(choice["message"] | {"role": "assistant"}, ChatTurn)
        return ChatAnswer(turn, choice["finish_reason"], self._usage(usage), choice.get("logprobs"))

    def _usage(self, usage: Any) -> Usage:
        # litellm reports missing usage as zeros, and no real prompt has no tokens.
        if usage is None or usage.prompt_tokens <= 0 or usage.completion_tokens < 0:
            return Usage(calls=1)
        cached = getattr(usage.prompt_tokens_details, "cached_tokens", None)
        cached = cached and max(0, min(cached, usage.prompt_tokens))
        return Usage(1, usage.prompt_tokens, cached, usage.completion_tokens, self._cost(usage, cached or 0))

    def _cost(self, usage: Any, cached: int) -> int | None:
        if self.price is None:
            return None
        tokens = usage.prompt_tokens, usage.completion_tokens
        if self.price.output and not self.model.usd_per_million:
            # litellm knows about cache writes and long prompts, but fails on a few names in its own list.
            with suppress(Exception):
                pinned = {"model": self.model.name, "custom_llm_provider": self.kind}
                parts = load_litellm().cost_per_token(
                    **pinned, prompt_tokens=tokens[0], completion_tokens=tokens[1], usage_object=usage
                )
                return round(Decimal(sum(parts)) * DOLLAR)
        return prices.nano_usd(self.price, tokens[0], cached, tokens[1])

    def _failure(self, error: Exception) -> Failure:
        causes = list(_causes(error))
        detail = self._secrets.mask_text(str(error))[:_ERROR_CHARACTERS]
        if any(type(cause).__name__.startswith(("ClientConnector", "ConnectError")) for cause in causes):
            return Failure(503, "the provider could not be reached", detail, billed=False)
        if isinstance(error, TimeoutError | load_litellm().Timeout):
            return Failure(504, f"the provider was silent for {self.model.timeout} s")
        status = getattr(error, "status_code", None)
        if not isinstance(status, int) or status < 400 or "MidStream" in type(error).__name__:
            return Failure(502, "the provider's reply was broken", detail)
        if status in (401, 403):  # its text often quotes a part of the key
            return Failure(status, f"the provider refused the key (HTTP {status})", billed=False)
        if status == 400 and _ACCOUNT_TROUBLE.search(detail):
            return Failure(402, "the provider refused the account", detail, billed=False)
        refused = status < 500 or status in (503, 529)
        return Failure(
            status,
            f"the provider answered HTTP {status}",
            detail,
            billed=not refused,
            wait=_retry_after(error),
        )

    def _find_key(self, variables: Mapping[str, str]) -> dict[str, str]:
        model = self.model
        if model.api_key_env:
            usual = needed = [model.api_key_env]
        else:
            missing = load_litellm().validate_environment(model.name)["missing_keys"]
            needed = [name for name in missing if name.endswith("_API_KEY")]
            usual = [f"{self.kind.upper()}_API_KEY", *needed]
        for name in usual:
            if key := variables.get(name, "").strip():
                return {name: key}
        # A local server needs no key, and some clouds find their credentials by themselves.
        if needed and (model.api_key_env or not model.api_base):
            hint = f"export {needed[-1]}, or put it in the .env file beside rsis.toml"
            raise BadInput("key", f"the model {model.name} needs a key, and {needed[-1]} is not set", hint)
        return {}


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):
        if error is not None:
            yield error
            error = error.__cause__ or error.__context__


def _retry_after(error: Exception) -> float | None:
    headers = getattr(error, "litellm_response_headers", None) or {}
    seconds = headers.get("retry-after", "")
    return float(seconds) if re.fullmatch(r"\d+(\.\d+)?", seconds) else None
