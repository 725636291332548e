"""A comparison whose incumbent's trials are stored ones, and the check that they are not out of date."""

from collections import Counter
from collections.abc import Generator, Iterable, Sequence

from rsistore.gates.base import CANDIDATE, INCUMBENT, Need, Outcome, pair_rewards
from rsistore.gates.betting.draws import RandomDraws
from rsistore.records.plans import TaskRef
from rsistore.records.trials import FIRST_FRESH_DRAW, Slot

AFRESH = "afresh"  # a verdict's figure: the stored trials failed their check, and fresh ones took their place

# Of the candidate's wins that hold, less those that do not: to pass at once, to fail at once, and to fail.
_HELD, _GONE, _DOUBTFUL = 2, -5, -3


class StoredDraws(RandomDraws):
    """The k-th draw of a task takes its k-th stored trial, so no trial serves twice in one comparison.

    With `afresh`, the tasks and the candidate's trials are the same, and the incumbent's are new.
    """

    def __init__(self, seed: str, tasks: Iterable[TaskRef], count: int, *, afresh: bool = False) -> None:
        super().__init__(seed, tasks, (INCUMBENT, CANDIDATE), count)
        self._drawn: list[list[Slot]] = []
        self._times = Counter[str]()
        self.first = FIRST_FRESH_DRAW * afresh

    def slots(self, step: int) -> list[Slot]:
        while len(self._drawn) <= step:
            task = self.task(len(self._drawn))
            draw = self._times[task]
            self._drawn.append([Slot(INCUMBENT, self.first + draw, task), Slot(CANDIDATE, draw, task)])
            self._times[task] += 1
        return self._drawn[step]


def wins_hold(draws: StoredDraws, pairs: int) -> Generator[Need, Sequence[Outcome], bool]:
    """Run the incumbent again where it lost. If the provider has improved since, it no longer loses there."""
    lead = 0
    for step in range(pairs):
        stored, candidate = yield Need(slots := draws.slots(step))
        if _beats(candidate, stored):
            (fresh,) = yield Need([Slot(INCUMBENT, FIRST_FRESH_DRAW + slots[0].draw, slots[0].task)])
            lead += 1 if _beats(candidate, fresh) else -1
            if lead in (_HELD, _GONE):
                break
    return lead > _DOUBTFUL


def _beats(candidate: Outcome, incumbent: Outcome) -> bool:
    before, after = pair_rewards(incumbent, candidate)
    return after > before
