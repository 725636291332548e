"""`banked`: edits that pass a screen are built one on another, and one paired test judges them together.

The untested edits are called the pile, as in `gate.pile`. The screen moves no ref. Only the paired test
does, on fresh draws and after the pile is fixed.
"""

from collections.abc import Iterable
from typing import Annotated, ClassVar

from msgspec import Meta

from rsistore.gates import required
from rsistore.gates.base import CANDIDATE, INCUMBENT, Ask, Case, Gate, Steps
from rsistore.gates.paired import Paired, PairedPolicy
from rsistore.gates.screened import screen
from rsistore.records.plans import JUDGE, Stage
from rsistore.records.trials import Decision, Question

BANK = "bank"  # the stage
PileSize = Annotated[int, Meta(ge=1, le=1000)]

_CAP = 360


class Bank(Gate, frozen=True):
    """Screens an edit against arm 0, the last one banked. The test is due once `size` edits are banked."""

    name = "bank"
    reasons = {"banked": "it is banked: later edits build on it, and one test will judge them together"}
    # More than the screened gate asks, since nothing else keeps a useless edit out of a good pile.
    enough: ClassVar[float] = 3.6

    size: PileSize = 6
    must_pass: tuple[str, ...] = ()

    def most_trials(self, case: Case) -> int:
        tasks = min(_CAP, len(case.tasks))
        return (
            len(required.slots(self.must_pass, case, _CAP)) + tasks + (tasks if case.deterministic else _CAP)
        )

    def steps(self, case: Case) -> Steps:
        failure = yield from required.failure(self.must_pass, case, _CAP)
        return failure or (yield from screen(case, _CAP, self.enough))


class StricterBank(Bank, frozen=True):
    """The default policy's. Its test is cheaper, so more edits are screened, and each must show more."""

    name, version, enough = "bank", 2, 4.2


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


class BankedPolicy(PairedPolicy, frozen=True):
    """For a long loop on a budget of trials. `rsis judge` is the paired test as it is."""

    name = "banked"

    pile: PileSize = 6

    def gate(self) -> Paired:
        return Paired(**{key: value for key, value in self._settings().items() if key != "pile"})

    def stages(self) -> dict[str, Stage]:
        return super().stages() | {BANK: Bank(self.pile, self.gate().must_pass).stage()}

    def simulate_round(self, ask: Ask) -> bool:
        """Simulates a pile of one edit: the screen, and then the test."""
        return ask(BANK, (INCUMBENT, CANDIDATE)).winner == CANDIDATE and super().simulate_round(ask)
