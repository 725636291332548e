"""Serves the gateway's APIs through litellm's own bridges. It runs as a process, and nothing imports it."""

import asyncio
import hmac
import json
import math
import os
import socket
import sys
import threading
from collections.abc import AsyncIterator, Iterator
from typing import Any

import litellm
from aiohttp import web
from litellm.google_genai import agenerate_content, agenerate_content_stream

from rsistore.gateway.apis.base import event_bytes
from rsistore.gateway.relay import NEVER_SENT
from rsistore.gateway.translator import CALL
from rsistore.records.lenient import Json, at

# litellm takes its own options and a request's fields in one list. Only these come from the caller, who
# therefore cannot pick the address or the key, or ask for a mock reply.
_SAMPLING = "temperature top_p top_k tools tool_choice"
_FIELDS = {
    "chat": f"{_SAMPLING} messages max_tokens max_completion_tokens n stop seed parallel_tool_calls"
    " response_format presence_penalty frequency_penalty logit_bias logprobs top_logprobs reasoning_effort"
    " thinking verbosity prompt_cache_key web_search_options stream_options",
    "responses": f"{_SAMPLING} input instructions max_output_tokens parallel_tool_calls reasoning text"
    " include prompt_cache_key",
    "messages": f"{_SAMPLING} messages system max_tokens stop_sequences thinking output_config cache_control"
    " context_management",
    "gemini": "contents tools toolConfig systemInstruction generationConfig",
    "embeddings": "input dimensions encoding_format",
}
_NO_TIMEOUT = 86_400.0  # the gateway keeps the time
_REPLY_TOKENS = 4096  # Anthropic's API needs a limit


async def _describe(request: web.Request) -> web.Response:
    call = request["call"]
    try:
        kind = litellm.get_llm_provider(call["model"], api_base=call["api_base"])[1]
    except litellm.BadRequestError:
        return web.json_response([None, []])
    missing = litellm.validate_environment(call["model"])["missing_keys"]
    given = [name for name in os.environ if name == f"{kind.upper()}_API_KEY"]
    return web.json_response([kind, given or [name for name in missing if name.endswith("_API_KEY")]])


async def _serve(request: web.Request) -> web.StreamResponse:
    api, call = request.match_info["api"], request["call"]
    attempts: list[object] = []  # litellm logs each just before it is sent
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    try:
        options = _options(api, call, json.loads(await request.read()))
        if beta := request.headers.get("anthropic-beta") if "claude" in call["model"] else None:
            options["extra_headers"] = {"anthropic-beta": beta}
        reply = await _call(api, options | {"logger_fn": attempts.append}, call["stream"])
        if not call["stream"]:
            return web.json_response(_plain(reply))
        async for event in _events(api, reply):
            await response.prepare(request)
            await response.write(event)
    except Exception as error:
        if not response.prepared:
            return _error(error, bool(attempts))
        await response.write(event_bytes({"type": "error", "error": {"message": str(error)}}))
    return response


def _options(api: str, call: Json, body: Json) -> Json:
    options = {name: body[name] for name in _FIELDS[api].split() if body.get(name) is not None}
    if call["model"].startswith("gemini/"):  # litellm would create a cache there, which nobody meters
        options = _without_cache_control(options)
    key = call["api_key"]
    if (
        not key
        and call["api_base"]
        and call["model"].partition("/")[0] in litellm.openai_compatible_providers
    ):
        key = "no-key-needed"  # OpenAI's client wants one. Any other provider finds its own credentials.
    fixed = {"model": call["model"], "api_base": call["api_base"], "api_key": key, "timeout": _NO_TIMEOUT}
    if api == "responses" and call["bridged"]:
        fixed["use_chat_completions_api"] = True
    return options | fixed | {"drop_params": True, "max_retries": 0, "num_retries": 0}


async def _call(api: str, options: Json, stream: bool) -> Any:
    if api == "gemini":
        config = options.pop("generationConfig", None)
        return await (agenerate_content_stream if stream else agenerate_content)(**options, config=config)
    if api == "embeddings":
        return await litellm.aembedding(**options)
    if api == "messages":
        return await litellm.anthropic_messages(**{"max_tokens": _REPLY_TOKENS} | options, stream=stream)
    return await (litellm.aresponses if api == "responses" else litellm.acompletion)(**options, stream=stream)


async def _events(api: str, stream: Any) -> AsyncIterator[bytes]:
    async for event in stream:
        if isinstance(event, bytes | str):
            yield event.encode() if isinstance(event, str) else event
        else:
            yield event_bytes(_plain(event))
    if api == "chat":
        yield b"data: [DONE]\n\n"


def _plain(reply: Any) -> Any:
    def dump(model: Any) -> Any:
        return model.model_dump(mode="json", exclude_none=True, by_alias=True, warnings=False)

    return json.loads(json.dumps(reply, default=dump))


def _error(error: Exception, attempted: bool) -> web.Response:
    causes = list(_causes(error))
    # litellm turns some statuses into others, such as 529 into 500. The first error has the provider's own.
    replies = [cause.response for cause in causes if hasattr(getattr(cause, "response", None), "status_code")]
    status = replies[-1].status_code if replies else getattr(error, "status_code", 502)
    advice = {
        **(replies[-1].headers if replies else {}),
        **(getattr(error, "litellm_response_headers", None) or {}),
    }
    headers = {name: value for name, value in advice.items() if "retry" in name.lower()}
    if any(type(cause).__name__.startswith(("ClientConnector", "ConnectError")) for cause in causes):
        headers[NEVER_SENT] = "unreachable"
    elif not attempted:
        by_request = getattr(error, "status_code", None) in (400, 422) or isinstance(
            error, TypeError | KeyError
        )
        headers[NEVER_SENT] = "unserved" if by_request else "machine"
    status = status if isinstance(status, int) and 400 <= status < 600 else 502
    return web.json_response({"error": {"message": str(error)}}, status=status, headers=headers)


def _causes(error: BaseException | None) -> Iterator[Any]:
    for _ in range(10):
        if error is not None:
            yield error
            error = error.__cause__ or error.__context__


def _without_cache_control(value: Any) -> Any:
    if isinstance(value, dict):
        marked = at(value, "cache_control", "type") == "ephemeral"
        kept = (key for key in value if not (marked and key == "cache_control"))
        return {key: _without_cache_control(value[key]) for key in kept}
    return [_without_cache_control(each) for each in value] if isinstance(value, list) else value


def _set_up_litellm() -> None:
    litellm.suppress_debug_info = True
    litellm.disable_token_counter = True  # only the provider's counts are used
    litellm.REPEATED_STREAMING_CHUNK_LIMIT = math.inf  # a model that repeats itself is no outage
    make_up_ending = litellm.CustomStreamWrapper.finish_reason_handler

    def ending(stream: Any) -> Any:
        if not (stream.received_finish_reason or stream.intermittent_finish_reason):
            raise EOFError("the stream ended before the reply did")
        return make_up_ending(stream)

    litellm.CustomStreamWrapper.finish_reason_handler = ending


async def _main(listener: socket.socket, secret: str) -> None:
    @web.middleware
    async def admit(request: web.Request, handler: Any) -> Any:
        request["call"] = json.loads(request.headers.get(CALL, "{}"))
        if not hmac.compare_digest(request["call"].get("secret", ""), secret):
            raise web.HTTPForbidden
        return await handler(request)

    app = web.Application(middlewares=[admit], client_max_size=0)
    app.add_routes([web.get("/provider", _describe), web.post("/{api}", _serve)])
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, max_field_size=2**16)
    await runner.setup()
    await web.SockSite(runner, listener).start()
    # litellm imports more at its first call, which reaches no server here.
    await litellm.acompletion("openai/gpt-4o", [{"role": "user", "content": "?"}], mock_response="!")
    print("ready", flush=True)
    for stream in (sys.stdout, sys.stderr):  # nobody reads them from here on
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    await asyncio.Event().wait()


def _end_with_parent() -> None:
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    _secret = sys.stdin.readline().strip()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _set_up_litellm()
    asyncio.run(_main(socket.socket(fileno=int(sys.argv[1])), _secret))
