"""What a search is: the steps of one round, which it asks of a desk.

A search does no I/O and keeps no state. The desk records each answer, so a round that is played again
after a crash gets the same answers for nothing, up to the step at which it stopped.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from rsistore.gates.sweep import Sweep
from rsistore.records.plans import Plan
from rsistore.records.proposals import RoundOutcome
from rsistore.records.trials import Decision, Question


class Brief(NamedTuple):
    """What to ask of the proposer."""

    candidates: int = 1
    evidence: Sweep | None = None  # the incumbent's train trials to learn from; by default, one pass
    parent: str | None = None  # the commit to edit; by default, the incumbent


class Answer(NamedTuple):
    decision_id: str
    decision: Decision


class Desk(Protocol):
    @property
    def plan(self) -> Plan: ...
    @property
    def round(self) -> int: ...
    @property
    def incumbent(self) -> str:
        """`last_kept` as it was when the round began."""

    def earlier(self) -> Sequence[tuple[Question, Decision]]:
        """The decisions that ended the rounds before this one."""

    def is_closing(self) -> bool:
        """Whether this is the last round, or the budget has at most one comparison left in it."""

    def propose(self, brief: Brief) -> Sequence[str]:
        """The round's candidates, which may be none."""

    def admit(self, candidate: str) -> RoundOutcome | None:
        """Why the candidate may not be compared, if it may not."""

    def ask(self, stage: str, commits: Sequence[str]) -> Answer: ...
    def judge(self, candidate: str) -> RoundOutcome:
        """The `judge` stage's verdict on the candidate, against the incumbent."""


class Search(Protocol):
    def __call__(self, desk: Desk) -> RoundOutcome: ...


NO_PROPOSAL = RoundOutcome("discard", "no_proposal")


def climb(desk: Desk) -> RoundOutcome:
    """One edit of the incumbent, which the gate keeps or discards."""
    for candidate in desk.propose(Brief()):
        return desk.admit(candidate) or desk.judge(candidate)
    return NO_PROPOSAL
