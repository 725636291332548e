"""The tasks that a test reads, in an order that follows from the question's seed.

The tasks of one group, and the copies of one task, are one unit: together they count as much as any other.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence

from rsistore.gates.base import Need
from rsistore.records.plans import TaskRef
from rsistore.records.trials import Slot


def drawn_index(seed: str, draw: int, tasks: int) -> int:
    return int.from_bytes(hashlib.sha256(f"{seed}:{draw}".encode()).digest()[:8]) % tasks


def units_of(tasks: Iterable[TaskRef]) -> list[list[str]]:
    """The tasks' names, by unit."""
    units: dict[str, list[str]] = {}
    for task in tasks:
        units.setdefault(task.unit, []).append(task.name)
    return list(units.values())


class Draws:
    """`count` steps. Each gives a pair of slots, the reference's first, for each task that it reads."""

    count: int
    first = 0  # the number of the first step's slots

    def slots(self, step: int) -> list[Slot]:
        raise NotImplementedError

    def need(self, step: int) -> Need:
        return Need(self.slots(step), self._later(step))

    def _later(self, step: int) -> Iterator[Slot]:
        for later in range(step + 1, self.count):
            yield from self.slots(later)


class RandomDraws(Draws):
    """With replacement: a unit at random, and then one of its tasks. Slots are numbered from `first`."""

    def __init__(
        self, seed: str, tasks: Iterable[TaskRef], arms: Sequence[int], count: int, first: int = 0
    ) -> None:
        self._seed, self._units, self._arms, self.first = seed, units_of(tasks), arms, first
        self.count = count

    def task(self, draw: int) -> str:
        unit = self._units[drawn_index(self._seed, draw, len(self._units))]
        return unit[drawn_index(f"{self._seed}/task", draw, len(unit)) if len(unit) > 1 else 0]

    def slots(self, step: int) -> list[Slot]:
        draw = self.first + step
        task = self.task(draw)
        return [Slot(arm, draw, task) for arm in self._arms]


class ShuffledDraws(Draws):
    """Without replacement: whole units in a random order, and at most `cap` of them."""

    def __init__(self, seed: str, tasks: Iterable[TaskRef], arms: Sequence[int], cap: int | None) -> None:
        units = sorted(
            units_of(tasks), key=lambda unit: hashlib.sha256(f"{seed}:{unit[0]}".encode()).digest()
        )
        self._units, self._arms = units[:cap], arms
        self.count, self.has_every_task = len(self._units), len(self._units) == len(units)

    def slots(self, step: int) -> list[Slot]:
        return [Slot(arm, 0, task) for task in self._units[step] for arm in self._arms]
