"""A worker's calls on its driver. Ray cannot call a driver, so the driver keeps asking for them."""

from collections.abc import Callable
from concurrent.futures import Future
from itertools import count
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from rsistore.errors import Stopped

PIECE_BYTES = 8 * 1024 * 1024

_IDLE_SECONDS = 5
_ANSWER_SECONDS = 300


class DriverCall(NamedTuple):
    number: int
    method: str
    arguments: tuple[Any, ...]


class DriverChannel:
    """The worker's end."""

    def __init__(self) -> None:
        self._numbers = count()
        self._waiting: SimpleQueue[DriverCall] = SimpleQueue()
        self._answers: dict[int, Future[Any]] = {}

    def call(self, method: str, *arguments: object) -> Any:
        """Gives what that method of the driver's Host returns, or raises what it raises."""
        number = next(self._numbers)
        answer = self._answers[number] = Future()
        self._waiting.put(DriverCall(number, method, arguments))
        try:
            return answer.result(_ANSWER_SECONDS)
        except TimeoutError:
            raise Stopped("infra", "a worker lost touch with its driver", "run the command again") from None

    def exchange(self, answers: dict[int, object]) -> list[DriverCall]:
        """Take the answers to the last calls, and wait for the next ones."""
        for number, value in answers.items():
            if isinstance(value, Exception):
                self._answers.pop(number).set_exception(value)
            else:
                self._answers.pop(number).set_result(value)
        try:
            calls = [self._waiting.get(timeout=_IDLE_SECONDS)]
        except Empty:
            return []
        return calls + [self._waiting.get() for _ in range(self._waiting.qsize())]


def answer(method: Callable[..., object], call: DriverCall) -> object:
    try:
        return method(*call.arguments)
    except Exception as error:  # it is raised in the one trial that called
        return error
