"""The tasks of a suite with a `goal` and no task file. Each stands for a seed, which its trial is given."""

from rsistore.records.plans import Task
from rsistore.records.settings import Split

_COUNTS: dict[Split, int] = {"train": 5, "validation": 60, "holdout": 20}


def seed_tasks(suite: str, series: str) -> list[Task]:
    """Each campaign has a `series` of its own, so its holdout is never one that was spent."""
    splits = [split for split, count in _COUNTS.items() for _ in range(count)]
    return [
        Task(f"seed-{n}", f"seed {n} of {suite}, series {series}", split=split)
        for n, split in enumerate(splits, 1)
    ]
