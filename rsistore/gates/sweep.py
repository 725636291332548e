"""Every arm on every task, with no choice made: `rsis run` and pilots."""

from collections.abc import Sequence

from rsistore.gates.base import Case, Gate, Need, Steps, mean
from rsistore.records.plans import TaskRef
from rsistore.records.trials import Slot, Verdict


class Sweep(Gate, frozen=True):
    """`repeats` passes from draw `first` on. With `limit`, only that many trials, spread over the suites."""

    name = "sweep"

    repeats: int = 1
    first: int = 0
    limit: int | None = None

    def slots(self, case: Case) -> list[Slot]:
        tasks = case.tasks if self.limit is None else _interleaved(case.tasks)
        draws = range(self.first, self.first + self.repeats)
        slots = [Slot(arm, draw, task.name) for draw in draws for task in tasks for arm in range(case.arms)]
        return slots[: self.limit]

    def most_trials(self, case: Case) -> int:
        return len(self.slots(case))

    def steps(self, case: Case) -> Steps:
        outcomes = yield Need(self.slots(case))
        rewards = [outcome.reward for outcome in outcomes]
        means = tuple(mean(rewards[arm :: case.arms]) for arm in range(case.arms))
        return Verdict("measured", "swept", means=means)


class PartialSweep(Sweep, frozen=True):
    """A sweep of the named tasks only. A task in `skipped` begins so many draws later."""

    tasks: frozenset[str] = frozenset()
    skipped: dict[str, int] = {}

    def slots(self, case: Case) -> list[Slot]:
        named = (slot for slot in super().slots(case) if slot.task in self.tasks)
        return [Slot(one.arm, one.draw + self.skipped.get(one.task, 0), one.task) for one in named]


def _interleaved(tasks: Sequence[TaskRef]) -> list[TaskRef]:
    """An order whose every prefix is an arbitrary, even sample."""
    return sorted(tasks, key=lambda task: task.content)
