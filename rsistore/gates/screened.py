"""The paired test behind a cheap screen, which gives up on most candidates after a few trials.

The screen runs the candidate's half of the test's own pairs, and compares it with what the campaign
remembers of each task. That memory is biased in ways that nobody can bound, so it may only discard:
every KEEP is one that the paired test would have given on the same trials, and the test's bound holds.
"""

from collections import Counter
from collections.abc import Generator, Iterator, Sequence

from rsistore.gates.base import CANDIDATE, INCUMBENT, Case, Need, Outcome, Steps
from rsistore.gates.paired import Paired, draw_slots
from rsistore.records.base import ONE, scaled
from rsistore.records.trials import Slot, Verdict

# Support is an approximate log likelihood ratio of this lift against none. Tuned in simulation.
_LIFT, _GIVE_UP, _PASS = 0.06, -0.25, 2.3
_DECISIONS_REMEMBERED = 50


class Screened(Paired, frozen=True):
    name = "screened"

    def compare(self, case: Case) -> Steps:
        return (yield from self.screen(case)) or (yield from super().compare(case))

    def screen(self, case: Case) -> Generator[Need, Sequence[Outcome], Verdict | None]:
        """A discard, or None if the candidate is worth the paired test."""
        memory = Memory(case)
        expected = total = squares = 0.0
        for draw in range(self.cap):
            slots = memory.slots(draw)
            outcomes = yield Need(slots, memory.later_slots(draw + 1, self.cap))
            if any(outcome.kind == "plumbing" for outcome in outcomes):
                return Verdict("discard", "plumbing")
            task, count = slots[0].task, draw + 1
            if slots[0].arm == INCUMBENT:
                memory.add(task, outcomes[0])
            usual = memory.score(task)
            surprise = outcomes[-1].reward / ONE - usual
            expected, total, squares = expected + usual, total + surprise, squares + surprise * surprise
            support = _LIFT * (total - count * _LIFT / 2) * (20 + count) / (4 + squares)
            if support <= _GIVE_UP:
                means = scaled(expected / count), scaled((expected + total) / count)
                return Verdict("discard", "screened_out", means=means, figures={"screened": count})
            if support >= _PASS:
                break
        return None


class Memory:
    """Each task's mean score, over the incumbent and the candidates that failed to replace it.

    Most edits change little, so a discarded candidate's trials say nearly as much as the incumbent's.
    """

    def __init__(self, case: Case) -> None:
        self._case = case
        self._trials, self._rewards = Counter[str](), Counter[str]()
        if case.deterministic:  # the incumbent's own result is exact, and is paid for only once
            return
        incumbent = case.trees[INCUMBENT]
        for question, decision in case.earlier()[-_DECISIONS_REMEMBERED:]:
            winner = decision.verdict.winner
            if question.arms[winner].tree == incumbent:
                for slot, outcome in case.trials_of(decision):
                    if winner in (INCUMBENT, slot.arm) and outcome.kind in ("scored", "unscored"):
                        self.add(slot.task, outcome)

    def add(self, task: str, outcome: Outcome) -> None:
        self._trials[task] += 1
        self._rewards[task] += outcome.reward

    def score(self, task: str) -> float:
        return self._rewards[task] / (self._trials[task] * ONE)

    def slots(self, draw: int) -> list[Slot]:
        """A draw's pair, less the incumbent's trial if the task is remembered."""
        pair = draw_slots(self._case, draw)
        return [pair[CANDIDATE]] if pair[CANDIDATE].task in self._trials else pair

    def later_slots(self, first: int, cap: int) -> Iterator[Slot]:
        for draw in range(first, cap):
            yield from self.slots(draw)
