"""Banking: edits that pass the screen pile up, each built on the last, and one test confirms them all.

This gate moves no ref. Only the paired test does, on fresh draws and after the pile is fixed.
"""

from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta

from rsistore.gates import required
from rsistore.gates.base import CANDIDATE, INCUMBENT, Case, Gate, Steps
from rsistore.gates.screened import screen
from rsistore.records.plans import JUDGE
from rsistore.records.trials import Decision, Question

BANK = "bank"  # the stage
PileSize = Annotated[int, Meta(ge=1, le=1000)]

# More than the screened gate asks, since nothing else keeps a useless edit out of a good pile.
_ENOUGH, _CAP = 3.6, 360


class Bank(Gate, frozen=True):
    """Arm 0 is the top of the pile. A pile of `size` edits is due for its test."""

    name = "bank"

    size: PileSize = 6
    must_pass: tuple[str, ...] = ()

    def most_trials(self, case: Case) -> int:
        tasks = min(_CAP, len(case.tasks))
        return (
            len(required.slots(self.must_pass, case, _CAP)) + tasks + (tasks if case.deterministic else _CAP)
        )

    def steps(self, case: Case) -> Steps:
        failure = yield from required.failure(self.must_pass, case, _CAP)
        return failure or (yield from screen(case, _CAP, _ENOUGH))


def pile_on(incumbent: str, decided: Iterable[tuple[Question, Decision]]) -> list[str]:
    """The incumbent's commit, then those that are banked on it and have not been tested."""
    pile = [incumbent]
    for question, decision in decided:
        if question.stage == JUDGE:
            del pile[1:]
        elif question.stage == BANK and decision.verdict.winner == CANDIDATE:
            below, edit = question.arms[INCUMBENT].commit, question.arms[CANDIDATE].commit
            if below == pile[-1]:
                pile.append(edit)
    return pile
