"""A search decides what one round of the loop does: which edits to request, and how to evaluate them.

It does no I/O and keeps no state. Its `RoundContext` records the result of each step, so a round that is
run again after a crash pays nothing up to the step at which it stopped.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from rsistore.gates.sweep import Sweep
from rsistore.records.plans import Plan
from rsistore.records.proposals import RoundOutcome
from rsistore.records.trials import Decision, Question

NO_PROPOSAL = RoundOutcome("discard", "no_proposal")


class ProposalRequest(NamedTuple):
    """What to ask of the proposer."""

    candidates: int = 1
    evidence: Sweep | None = None  # the incumbent's train trials to learn from; by default, one pass
    parent: str | None = None  # the commit to edit; by default, the incumbent
    rules: str = ""  # what the protocol tells the proposer, after the user's program
    shows_selection: bool = False  # it sees earlier candidates' source, selection scores and train trials


class StageDecision(NamedTuple):
    decision_id: str
    decision: Decision


class Evaluator(Protocol):
    """What a search can do to evaluate a candidate."""

    @property
    def plan(self) -> Plan: ...
    @property
    def baseline(self) -> str: ...
    @property
    def incumbent(self) -> str:
        """`last_kept` as it was when the round began."""

    def ask(self, stage: str, commits: Sequence[str]) -> StageDecision: ...
    def judge(self, candidate: str, incumbent: str | None = None) -> RoundOutcome:
        """The `judge` stage's verdict on the candidate."""

    def compose(self, edits: Sequence[str]) -> str | None:
        """One commit with all these edits of the incumbent, unless two of them change the same file."""

    def warn(self, message: str) -> None: ...


class RoundContext(Evaluator, Protocol):
    """What a search can do in one round: request edits, check them and evaluate them."""

    @property
    def round(self) -> int: ...
    def earlier(self) -> Sequence[tuple[Question, Decision]]:
        """The decisions that ended the rounds before this one."""

    def is_closing(self, share: float = 1) -> bool:
        """Whether this is the last round, or the budget has at most this share of a comparison left."""

    def is_short_of_trials(self) -> bool:
        """Whether the budget would end before the last round, if each made a comparison of the usual size."""

    def was_asked(self, stage: str, commits: Sequence[str]) -> bool: ...
    def propose(self, brief: ProposalRequest) -> Sequence[str]:
        """The round's candidates, which may be none."""

    def hypothesis(self, candidate: str) -> str: ...
    def admit(self, candidate: str) -> RoundOutcome | None:
        """Why the candidate may not be compared, if it may not."""


Evaluate = Callable[[Evaluator, str], RoundOutcome]


def judge_directly(evaluator: Evaluator, candidate: str) -> RoundOutcome:
    return evaluator.judge(candidate)


def climb(
    context: RoundContext, request: ProposalRequest | None = None, evaluate: Evaluate = judge_directly
) -> RoundOutcome:
    """One edit of the incumbent, which is kept or discarded."""
    for candidate in context.propose(request or ProposalRequest()):
        return context.admit(candidate) or evaluate(context, candidate)
    return NO_PROPOSAL


class Search(NamedTuple):
    """The steps of a policy's search. By default, each round judges one edit of the incumbent.

    `rsis loop` calls `prepare`, `play` for each round, and `finish`; `rsis judge`, `prepare` and `evaluate`.
    """

    play: Callable[[RoundContext], RoundOutcome] = climb
    evaluate: Evaluate = judge_directly
    prepare: Callable[[Evaluator], object] = lambda evaluator: None
    finish: Callable[[RoundContext], object] = lambda context: None
    rounds: int = 10  # unless the user says otherwise
