"""When to try again, and how all callers of one model slow down together."""

import asyncio
import math
import random
import time
from typing import NamedTuple

from rsistore.gateway.failures import CallFailed


class RetryPolicy(NamedTuple):
    """In seconds. Pauses double from the first to the longest, unless the provider asks for one."""

    first_pause: float = 0.5
    longest_pause: float = 60
    patience: float = 3600  # with a provider that is busy

    def pause(self, tries: int) -> float:
        return min(self.first_pause * 2.0 ** min(tries - 1, 30), self.longest_pause) * random.uniform(0.75, 1)

    def allows(self, failure: CallFailed, tries: int, waited: float) -> bool:
        """Three tries, as the official clients make; two if each takes the whole timeout."""
        most = {"busy": math.inf, "silent": 2}.get(failure.kind, 3)
        return failure.transient and tries < most and waited + (failure.wait or 0) < self.patience


class Throttle:
    """A busy provider pauses every call, and halves how many go at once. Answers raise that again."""

    def __init__(self, policy: RetryPolicy) -> None:
        self.policy = policy
        self.queue = asyncio.Lock()  # of the calls that wait until it opens
        self.in_flight = 0
        self.width = math.inf
        self.busy_since: float | None = None  # it has given no answer since
        self.answered_at = -math.inf
        self._resume_at = 0.0
        self._pauses = 0

    @property
    def closed(self) -> bool:
        return self.in_flight + 1 > self.width or time.monotonic() < self._resume_at

    @property
    def awaited(self) -> bool:
        return self.busy_since is not None and self._resume_at - self.busy_since < self.policy.patience

    def note_busy(self, wait: float | None) -> float:
        """Returns the seconds until calls go on."""
        now = time.monotonic()
        self.busy_since = self.busy_since or now
        if now >= self._resume_at:  # calls that were refused together count once
            self._pauses += 1
            self.width = max(min(self.width, self.in_flight + 1) / 2, 1)
        self._resume_at = max(self._resume_at, now + (wait or self.policy.pause(self._pauses)))
        return self._resume_at - now

    def note_answer(self) -> None:
        self.busy_since, self._pauses, self.answered_at = None, 0, time.monotonic()
        self.width += 0.5
