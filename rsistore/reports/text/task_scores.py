"""What the harnesses got on one task. Under a `goal` that is a raw number, and not a reward."""

from collections.abc import Sequence

from rsistore.queries.evidence import TaskResult, TrialPair
from rsistore.queries.scores.values import mean_value
from rsistore.queries.wording import value_text
from rsistore.records.base import ONE


def task_scores_text(task: TaskResult) -> str:
    if task.after is None:
        return "no score"
    if task.trials[1].receipt.goal:
        return _values_text(task.runs)
    return " → ".join(f"{mean:.2f}" for mean in (task.before, task.after) if mean is not None)


def pair_scores_text(pair: TrialPair) -> str:
    if pair[1].receipt.goal:
        return _values_text([pair])
    outcomes = (trial.outcome for trial in pair if trial)
    return " → ".join(f"{one.reward / ONE:.2g}" if one.fills_slot else "none" for one in outcomes)


def _values_text(pairs: Sequence[TrialPair]) -> str:
    sides = ([trial.receipt for trial in side if trial] for side in zip(*pairs, strict=True))
    return " → ".join(value_text(mean_value(side)) for side in sides if side)
