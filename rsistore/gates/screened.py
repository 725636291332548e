"""The paired test behind a cheap screen, which gives up on most candidates after a few trials.

The screen runs the candidate's half of the test's own pairs, and compares it with what the campaign
remembers of each task. That memory is biased in ways that nobody can bound, so it may only discard:
every KEEP is one that the paired test would have given on the same trials, and the test's bound holds.
"""

from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal

from rsistore.gates.base import CANDIDATE, INCUMBENT, Case, Need, Outcome, Steps
from rsistore.gates.paired import BettingGate, PairedPolicy, draw_slots
from rsistore.records.base import ONE, scaled
from rsistore.records.trials import Slot, Verdict

# Support is an approximate log likelihood ratio of this lift against none. Tuned in simulation.
_LIFT, _GIVE_UP, _ENOUGH = 0.06, -0.25, 2.3
_DECISIONS_REMEMBERED = 50


class Screened(BettingGate, frozen=True):
    name = "screened"
    reasons = {"screened_out": "it did not look better in the screen"}

    def compare(self, case: Case) -> Steps:
        verdict = yield from screen(case, self.cap, _ENOUGH)
        return (yield from super().compare(case)) if verdict.winner == CANDIDATE else verdict


def screen(case: Case, cap: int, enough: float) -> Steps:
    """The candidate is the winner if its support reaches `enough`, or lasts for `cap` draws."""
    memory = Memory(case)
    expected = total = squares = support = 0.0
    count = 0
    while count < cap and _GIVE_UP < support < enough:
        slots = memory.slots(count)
        count += 1
        outcomes = yield Need(slots, memory.later_slots(count, cap))
        if "plumbing" in (outcomes[0].kind, outcomes[-1].kind):
            return Verdict("discard", "plumbing")
        if slots[0].arm == INCUMBENT:
            memory.add(slots[0].task, outcomes[0])
        usual = memory.score(slots[0].task)
        surprise = outcomes[-1].reward / ONE - usual
        expected, total, squares = expected + usual, total + surprise, squares + surprise * surprise
        support = _LIFT * (total - count * _LIFT / 2) * (20 + count) / (4 + squares)
    means, figures = (scaled(expected / count), scaled((expected + total) / count)), {"screened": count}
    if support <= _GIVE_UP:
        return Verdict("discard", "screened_out", INCUMBENT, means, figures)
    return Verdict("measured", "banked", CANDIDATE, means, figures)


class Memory:
    """Each task's mean score, over the incumbent and the candidates that failed to replace it.

    Most edits change little, so a discarded candidate's trials say nearly as much as the incumbent's.
    """

    def __init__(self, case: Case) -> None:
        self._case = case
        self._rewards: defaultdict[str, list[int]] = defaultdict(list)
        if case.deterministic:  # the incumbent's own result is exact, and is paid for only once
            return
        incumbent = case.trees[INCUMBENT]
        for question, decision in case.earlier()[-_DECISIONS_REMEMBERED:]:
            winner = decision.verdict.winner
            if question.arms[winner].tree == incumbent:
                for slot, outcome in case.trials_of(decision):
                    if (winner == INCUMBENT or winner == slot.arm) and outcome.kind in ("scored", "unscored"):
                        self._rewards[slot.task].append(outcome.reward)

    def add(self, task: str, outcome: Outcome) -> None:
        self._rewards[task].append(outcome.reward)

    def score(self, task: str) -> float:
        rewards = self._rewards[task]
        return sum(rewards) / (len(rewards) * ONE)

    def slots(self, draw: int) -> list[Slot]:
        """A draw's pair, less the incumbent's trial if the task is remembered."""
        pair = draw_slots(self._case, draw)
        return [pair[CANDIDATE]] if pair[CANDIDATE].task in self._rewards else pair

    def later_slots(self, first: int, cap: int) -> Iterator[Slot]:
        for draw in range(first, cap):
            yield from self.slots(draw)


class ScreenedPolicy(PairedPolicy, frozen=True):
    """For when trials are scarce and ideas are not."""

    name = "screened"

    target: Decimal = Decimal("0.05")

    def gate(self) -> Screened:
        return Screened(**self._settings())
