"""What a session saw: its calls, and the evidence of those that failed."""

import math
import re
import time
from collections.abc import Mapping
from typing import NamedTuple

from rsistore.errors import RsisError, Stopped
from rsistore.gateway.failures import CallFailed, FailedCall
from rsistore.gateway.provider import Provider
from rsistore.gateway.recorder import Places, Recorder
from rsistore.gateway.relay import ReplyRelay
from rsistore.records.base import digest
from rsistore.records.trajectories import Trajectory, total_usage, usage_by_model
from rsistore.records.trials import Fault, Usage

PROMPT_UNSENT = "the prompt file never reached the model"

_PLACEHOLDER = re.compile(r"\{\{.*?\}\}|\{%.*?%\}|\$?\{\w*\}|\$\w+")
_REQUEST_ID = re.compile(r"\b(?=[\w-]*\d)[\w-]{12,}")
# A caller that leaves has met a hang only after so many seconds of silence: on its first call, and later.
_FIRST_HANG, _LATER_HANG = 1, 10


class Calls(NamedTuple):
    """All that a session saw. `failures` is the evidence, and `provider_failed` one reading of it."""

    trajectory: Trajectory
    usage: Usage
    faults: tuple[Fault, ...]  # plumbing
    provider_failed: bool  # a call failed or hung, and the same conversation got no answer later
    token_limit: bool
    stopped: Stopped | None
    failure: str | None = None  # why `provider_failed`, with no task content
    lost_ms: int = 0  # spent on failed attempts, backing off and waiting for the budget or for litellm
    failures: tuple[FailedCall, ...] = ()
    answers: int = 0  # how many calls a model answered
    usage_by_model: Mapping[str, Usage] = {}


class _Noted(NamedTuple):
    evidence: FailedCall
    provider: Provider
    prompt: Places  # without its system prompt, which may change from one try to the next
    at: float
    hung: bool


class CallLog:
    """One session's record. It lives on the gateway's event loop."""

    def __init__(self) -> None:
        self.recorder = Recorder()
        self.faults: list[str] = []
        self.answers = 0
        self.token_limit = False
        self.stopped: RsisError | None = None
        self._failures: list[_Noted] = []
        self._unanswered: list[int] = []
        self._slowest = 0.0
        self._lost: list[tuple[float, float]] = []  # from when to when

    def note_lost(self, since: float) -> None:
        self._lost.append((since, time.monotonic()))

    def note_answer(self, provider: Provider, prompt: Places, relay: ReplyRelay) -> None:
        self.answers += 1
        self._slowest = max(self._slowest, relay.longest_silence)
        self.make_up_for(provider, prompt)

    def make_up_for(self, provider: Provider, prompt: Places) -> None:
        """An answer makes up for the failures of its own conversation."""
        turns = self._turns(prompt) if self._unanswered else ()
        for index in list(self._unanswered):
            noted = self._failures[index]
            if noted.provider is provider and turns[: len(noted.prompt)] == noted.prompt:
                self._failures[index] = noted._replace(evidence=noted.evidence._replace(answered_later=True))
                self._unanswered.remove(index)

    def note_failure(
        self,
        failure: CallFailed,
        provider: Provider,
        started_ms: int,
        prompt: Places | None = None,
        relay: ReplyRelay | None = None,
        *,
        retried: bool = False,
        probe: bool = False,
    ) -> None:
        """A failure with no `prompt` belongs to no conversation, so no later answer makes up for it."""
        now = time.monotonic()
        silent = now - relay.heard_at if relay else 0
        evidence = FailedCall(
            failure.by,
            failure.kind,
            failure.summary,
            provider.model.name,
            failure.status,
            started_ms,
            round(silent * 1000),
            sent=bool(relay and relay.sent),
            retried=retried,
            answers_before=self.answers,
            probe=probe,
            error_digest=digest(_REQUEST_ID.sub("", str(failure)))[:16],
        )
        hung = False
        # An agent that loops until its time is up nearly always has a call open. That is no outage.
        if failure.kind == "abandoned" and silent > 3 * self._slowest:
            self.note_lost(now - silent)
            hung = silent >= (_LATER_HANG if self.answers else _FIRST_HANG)
        if failure.kind == "unserved" and not probe:
            self.faults.append(failure.summary)
        if prompt is not None:
            self._unanswered.append(len(self._failures))
        self._failures.append(_Noted(evidence, provider, self._turns(prompt or ()), now, hung))

    def calls(self, expected_prompt: str | None) -> Calls:
        if expected_prompt and not self._saw(expected_prompt):
            self.faults.append(PROMPT_UNSENT)
        outages = [
            "the provider had not answered in time" if noted.hung else noted.evidence.summary
            for noted in self._failures
            if not noted.evidence.answered_later
            and (noted.hung or noted.evidence.by == "provider" or noted.evidence.kind == "machine")
        ]
        trajectory = self.recorder.trajectory()
        return Calls(
            trajectory=trajectory,
            usage=total_usage(call.usage for call in trajectory.calls),
            faults=tuple(Fault("plumbing", detail) for detail in dict.fromkeys(self.faults)),
            provider_failed=bool(outages),
            token_limit=self.token_limit,
            stopped=self.stopped if isinstance(self.stopped, Stopped) else None,
            failure=outages[0] if outages else None,
            lost_ms=round(_covered(self._lost) * 1000),
            failures=tuple(
                noted.evidence._replace(provider_recovered=noted.provider.throttle.answered_at > noted.at)
                for noted in self._failures
            ),
            answers=self.answers,
            usage_by_model=usage_by_model(trajectory.calls),
        )

    def _turns(self, prompt: Places) -> Places:
        return tuple(place for place in prompt if self.recorder.messages[place].role != "system")

    def _saw(self, prompt: str) -> bool:
        """Whether all of a prompt was sent, whatever its spacing and whatever filled its placeholders."""
        sent = "".join("".join(message.text.split()) for message in self.recorder.messages)
        return all("".join(piece.split()) in sent for piece in _PLACEHOLDER.split(prompt))


def _covered(spans: list[tuple[float, float]]) -> float:
    """Calls that wait side by side lose that time once."""
    seconds, reached = 0.0, -math.inf
    for start, end in sorted(spans):
        seconds += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return seconds
