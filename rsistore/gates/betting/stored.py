"""A comparison whose incumbent's trials are stored ones, and the check that they are not out of date."""

from collections import Counter
from collections.abc import Generator, Iterable, Sequence

from rsistore.gates.base import CANDIDATE, INCUMBENT, Need, Outcome, pair_rewards
from rsistore.gates.betting.draws import RandomDraws
from rsistore.records.plans import TaskRef
from rsistore.records.trials import FIRST_FRESH_DRAW, Slot

AFRESH_DRAW = 2 * FIRST_FRESH_DRAW  # the first of the comparison that follows a failed check
MOST_CHECKED = 30
_HELD, _GONE = 3, -4  # the lead of wins that held over wins that did not


class StoredDraws(RandomDraws):
    """The k-th draw of a task takes its k-th stored trial, so no trial serves twice in one comparison."""

    def __init__(self, seed: str, tasks: Iterable[TaskRef], count: int) -> None:
        super().__init__(seed, tasks, (INCUMBENT, CANDIDATE), count)
        self._drawn: list[list[Slot]] = []
        self._times = Counter[str]()

    def slots(self, step: int) -> list[Slot]:
        while len(self._drawn) <= step:
            task = super().slots(len(self._drawn))[0].task
            self._drawn.append([Slot(arm, self._times[task], task) for arm in self._arms])
            self._times[task] += 1
        return self._drawn[step]


def wins_hold(draws: StoredDraws, pairs: int) -> Generator[Need, Sequence[Outcome], bool]:
    """Run the incumbent again where it lost. If the provider has improved since, it no longer loses there."""
    lead = checked = 0
    for step in range(pairs):
        stored, candidate = yield Need(slots := draws.slots(step))
        if _beats(candidate, stored):
            (fresh,) = yield Need([Slot(INCUMBENT, FIRST_FRESH_DRAW + step, slots[0].task)])
            lead, checked = lead + (1 if _beats(candidate, fresh) else -1), checked + 1
            if lead in (_HELD, _GONE) or checked == MOST_CHECKED:
                break
    return lead > 0


def _beats(candidate: Outcome, incumbent: Outcome) -> bool:
    before, after = pair_rewards(incumbent, candidate)
    return after > before
