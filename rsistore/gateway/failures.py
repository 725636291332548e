"""The ways in which a call fails, and whose doing each is."""

import math
import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Literal, NamedTuple

FailureKind = Literal[
    # The provider's
    "unreachable",
    "silent",
    "broken",  # the reply began and did not end
    "busy",  # a rate limit, or an overload
    "error",
    "account",  # the key or the credit was refused
    # The gateway's
    "machine",  # it lacked a file descriptor, a module or a credential
    "unserved",  # a path, a model or a size that it does not offer
    # The caller's
    "rejected",  # the request is invalid
    "abandoned",  # the caller left before the reply ended
    "limit",  # the trial's tokens or the budget ran out
]
Party = Literal["provider", "gateway", "caller"]

_NOT_THE_PROVIDERS: dict[FailureKind, Party] = {
    "machine": "gateway",
    "unserved": "gateway",
    "rejected": "caller",
    "abandoned": "caller",
    "limit": "caller",
}
# Some providers answer 400 or 429 when the fault is the account's.
_ACCOUNT_TROUBLE = re.compile(
    r"credit balance|billing|usage limits|insufficient.quota|location is not supported"
    r"|(api.?key|token)\W{1,3}(has |is )?(expired|not valid|invalid)|(invalid|incorrect|expired).api.?key"
)
_RETRY_DELAY = re.compile(r'"retryDelay":\s*"([\d.]+)s"')  # Gemini's, which is in the body
_DETAIL_CHARACTERS = 2000


class HttpReply(NamedTuple):
    status: int
    headers: list[tuple[str, str]]
    body: bytes


class CallFailed(Exception):
    """`summary` is safe for a receipt. `detail` holds no key, but may quote the request."""

    def __init__(self, kind: FailureKind, status: int, summary: str, detail: str = "") -> None:
        super().__init__(f"{summary}: {detail[:_DETAIL_CHARACTERS]}" if detail else summary)
        self.kind, self.status, self.summary, self.detail = kind, status, summary, detail
        self.code = "provider_failed" if self.by == "provider" else "invalid_request"
        self.billed = kind in ("silent", "broken", "abandoned")  # if it was sent, it may have been charged
        self.transient = kind in ("unreachable", "silent", "broken", "busy", "machine")
        self.wait: float | None = None  # what the provider asked for, in seconds
        self.reply: HttpReply | None = None  # the provider's own words, to pass on
        self.delivered = False  # the caller has had it, as an event of a stream

    @property
    def by(self) -> Party:
        return _NOT_THE_PROVIDERS.get(self.kind, "provider")

    def coded(self, code: str) -> "CallFailed":
        self.code = code
        return self


class FailedCall(NamedTuple):
    """The evidence of one attempt that got no answer, from which a trial's fault is decided."""

    by: Party
    kind: FailureKind
    summary: str  # with no task content
    model: str
    status: int
    started_ms: int
    silent_ms: int  # for how long nothing had come when it ended
    sent: bool  # the provider may have received it
    retried: bool  # by the gateway, so the caller never saw it
    answers_before: int  # how many answers the caller had had
    answered_later: bool = False  # the same conversation got an answer in the end
    provider_recovered: bool = False  # it has answered somebody since
    probe: bool = False  # a GET or the like, with which clients look for optional features
    error_digest: str = ""  # equal for equal errors, so that arms can be compared without the text


def of_status(status: int, headers: Mapping[str, str], text: str, request: str, refers: bool) -> CallFailed:
    """What an error reply means. `refers` says that the request named something stored at the provider."""
    summary = f"the provider answered HTTP {status}"
    # Errors quote requests, so words that the caller sent are no evidence against the account.
    account = any(found[0] not in request for found in _ACCOUNT_TROUBLE.finditer(text.lower()))
    if status == 401 or (status == 403 and not refers):  # its text often quotes a part of the key
        return CallFailed("account", status, f"the provider refused the key (HTTP {status})")
    wait = _retry_after(headers, text)
    if status == 402 or (account and (status == 400 or (status == 429 and "insufficient_quota" in text))):
        return CallFailed("account", status, f"the provider refused the account (HTTP {status})", text)
    never_fits = status == 429 and "Request too large" in text
    if status in (400, 413, 415, 422, 431) or never_fits or (refers and status in (403, 404)):
        return CallFailed("rejected", status, summary, text)
    failure = CallFailed("busy" if status in (429, 529) else "error", status, summary, text)
    failure.billed = status == 408 or (status >= 500 and status not in (501, 503, 529))
    # The rule of OpenAI's and Anthropic's own clients.
    advice = headers.get("x-should-retry")
    failure.transient = advice == "true" or (
        advice != "false" and (status in (408, 409, 429) or status >= 500)
    )
    failure.wait = wait
    return failure


def _retry_after(headers: Mapping[str, str], text: str) -> float | None:
    after, in_body = headers.get("retry-after", ""), _RETRY_DELAY.search(text)
    date = parsedate_tz(after)
    hints = (
        _number(headers.get("retry-after-ms", "")) / 1000,
        mktime_tz(date) - time.time() if date else _number(after),
        _number(in_body[1] if in_body else ""),
    )
    return next((seconds for seconds in hints if 0 < seconds < math.inf), None)


def _number(text: str) -> float:
    return float(text) if re.fullmatch(r"\d+(\.\d+)?", text) else 0
