"""Calling a user's function, plain or async, with a time limit."""

import asyncio
import inspect
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import cache
from typing import Any

from rsistore import limits
from rsistore.records.trials import Ending
from rsistore.sandboxes.base import POLL_SECONDS, Exit, elapsed_ms
from rsistore.trials.machine import SHORTAGES


def call(
    function: Callable[[], Any],
    as_output: Callable[[Any], bytes],
    timeout: float,
    stopped: Callable[[], bool],
) -> Exit:
    """Ends as a command would. A thread cannot be ended, so a late plain function is left behind."""
    began = time.monotonic()
    returned: Future[bytes] = Future()
    running: list[Future[Any]] = []

    def work() -> None:
        try:
            if inspect.isawaitable(value := function()):
                running.append(asyncio.run_coroutine_threadsafe(_awaiting(value), _event_loop()))
                value = running[0].result()
            returned.set_result(as_output(value))
        except BaseException as error:  # sys.exit() too is the function's crash, and not ours
            returned.set_exception(error)

    threading.Thread(target=work, name="function", daemon=True).start()
    while not wait([returned], POLL_SECONDS).done:
        if (interrupted := stopped()) or time.monotonic() - began > timeout:
            for coroutine in running:
                coroutine.cancel()
            return Exit("interrupted" if interrupted else "timeout", None, b"", b"", elapsed_ms(began))
    if (error := returned.exception()) is not None:
        log = "".join(traceback.format_exception(error)).encode(errors="replace")[-limits.KEPT_LOG_BYTES :]
        if isinstance(error, ConnectionError):
            return Exit("not_run", None, b"", log, elapsed_ms(began), "raised ConnectionError")
        if isinstance(error, OSError) and error.errno in SHORTAGES:
            return Exit("not_run", None, b"", log, elapsed_ms(began), SHORTAGES[error.errno])
        return Exit("crashed", 1, b"", log, elapsed_ms(began))
    output = returned.result()
    ending: Ending = "output_limit" if len(output) > limits.OUTPUT_BYTES else "exited"
    return Exit(ending, 0, output[: limits.OUTPUT_BYTES], b"", elapsed_ms(began))


def awaited(value: Any) -> Any:
    """What an async function's call comes to, or any other value as it is."""
    if not inspect.isawaitable(value):
        return value
    running = asyncio.run_coroutine_threadsafe(_awaiting(value), _event_loop())
    try:
        return running.result()
    finally:
        running.cancel()


async def _awaiting(value: Any) -> Any:
    try:
        return await value
    except SystemExit as error:  # which would end the loop for every other call
        raise RuntimeError("the function called sys.exit()") from error


_loop_lock = threading.Lock()


def _event_loop() -> asyncio.AbstractEventLoop:
    with _loop_lock:
        return _started_loop()


@cache
def _started_loop() -> asyncio.AbstractEventLoop:
    """One for the whole process: an async client stays tied to the loop in which it was first used."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="async functions", daemon=True).start()
    return loop
