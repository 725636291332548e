"""Noticing that the provider turns down every call of every arm, which says nothing about any of them."""

from collections import defaultdict

import msgspec

from rsistore.errors import Stopped
from rsistore.records.trajectories import Trajectory
from rsistore.records.trials import Receipt
from rsistore.store.objects import Store
from rsistore.trials.blame import rejection_of_all

ENOUGH_TASKS = 3  # one task may be too long for the model, whichever harness sends it


class RejectionTally:
    """It is told of each receipt that fills a slot of one comparison."""

    def __init__(self, store: Store, trees: set[str], *, sealed: bool) -> None:
        self._store, self._trees, self._sealed = store, trees, sealed
        self._tasks: dict[str, set[str]] = defaultdict(set)  # by tree
        self._last: str | None = None
        self._any_other = False  # a trial was answered, or called no model

    def add(self, receipt: Receipt) -> None:
        if self._any_other or receipt.ending == "closed":
            return
        blob, self._last = receipt.trajectory, None
        used_nothing = receipt.usage and not receipt.usage.calls  # unlike a call that the harness left
        if blob and used_nothing and not receipt.faults and not self._store.absence(blob):
            self._last = rejection_of_all(msgspec.json.decode(self._store.read(blob), type=Trajectory))
        self._any_other = self._last is None
        self._tasks[receipt.tree].add(receipt.task)

    def outage(self, least_tasks: int) -> Stopped | None:
        """The error to stop with, if all were rejected and each arm has tried so many tasks."""
        if not self._last or any(len(self._tasks[tree]) < least_tasks for tree in self._trees):
            return None
        message = "the provider rejected every model call of every arm, so there is no verdict"
        if not self._sealed:  # its words may quote a task
            message += f": {self._last.splitlines()[0][:300]}"
        hint = (
            "`rsis doctor` tries a call; mend the cause and run the command again, "
            "or add `--close-failed` to count these trials as they stand"
        )
        return Stopped("infra", message, hint)
