"""Part of the train split."""

from rsistore.gates.base import Case
from rsistore.gates.sweep import Sweep
from rsistore.records.trials import Slot


class Chosen(Sweep, frozen=True):
    """A sweep of the named tasks only."""

    tasks: frozenset[str] = frozenset()

    def slots(self, case: Case) -> list[Slot]:
        return [slot for slot in super().slots(case) if slot.task in self.tasks]
