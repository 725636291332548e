"""What one harness scored in a run, to which filters may have added trials of some tasks only."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from rsistore.queries.evidence import EvidenceTrial, TaskResult
from rsistore.queries.scores.values import mean_value
from rsistore.records.base import ONE
from rsistore.records.plans import suite_of
from rsistore.records.settings import Goal
from rsistore.rules.questions import AskedQuestion


class RunScore(NamedTuple):
    """`mean` is of the passes that took in all `tasks`, since to retry only failures would raise it.

    Under a `goal` it is that of the raw numbers.
    """

    mean: float | None
    goal: Goal | None
    tasks: int
    tried: int
    passed: int


def run_scores(asked: AskedQuestion, tasks: Sequence[TaskResult]) -> dict[str, RunScore]:
    """By suite."""
    sizes, by_suite = Counter(map(suite_of, asked.tasks)), defaultdict(list)
    for task in tasks:
        if task.after is not None:
            by_suite[suite_of(task.name)].append(task)
    return {
        name: _score(own, sizes[name], asked.plan.suites[name].goal or None)
        for name, own in sorted(by_suite.items())
    }


def _score(tasks: Sequence[TaskResult], size: int, goal: Goal | None) -> RunScore:
    passes: dict[int, list[EvidenceTrial]] = defaultdict(list)
    for trial in (trial for task in tasks for _, trial in task.runs if trial.outcome.fills_slot):
        passes[trial.receipt.slot.draw].append(trial)
    whole = [trial for trials in passes.values() if len(trials) == size for trial in trials]
    if goal:
        mean = mean_value(trial.receipt for trial in whole)
    else:
        mean = fmean(trial.outcome.reward for trial in whole) / ONE if whole else None
    return RunScore(mean, goal, size, len(tasks), sum(task.after == 1 for task in tasks))
