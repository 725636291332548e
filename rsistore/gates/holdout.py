"""The holdout report: each suite's lift over H0, with an interval for new tasks of the same kind."""

import math
from collections import defaultdict
from collections.abc import Sequence

from rsistore.gates.base import Case, Gate, Need, Steps, pair_rewards
from rsistore.gates.maths import t_975
from rsistore.gates.sweep import Sweep
from rsistore.records.base import ONE, scaled
from rsistore.records.trials import Finding, Lift, Verdict

# Added to the sum of squares, so that a few equal differences do not give an interval of no width.
PRIOR_SQUARES = 0.5


class Holdout(Gate, frozen=True):
    """Arm 0 is H0 and arm 1 the candidate. If nothing was kept, H0 is the only arm."""

    name = "holdout"

    repeats: int = 3

    def most_trials(self, case: Case) -> int:
        return self._sweep(case).most_trials(case)

    def steps(self, case: Case) -> Steps:
        slots = self._sweep(case).slots(case)
        outcomes = yield Need(slots)
        refs = {task.name: task for task in case.tasks}
        candidate = min(1, case.arms - 1)
        # Copies of a task are one task: counted apart, they would narrow the interval for nothing.
        pairs: dict[str, dict[str, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))
        for first in range(0, len(slots), case.arms):
            task = refs[slots[first].task]
            baseline = outcomes[first]
            rewards = pair_rewards(baseline, outcomes[first + 1]) if candidate else (baseline.reward,) * 2
            pairs[task.suite][task.fingerprint].append(rewards)
        suites = {suite: lift_of(list(tasks.values())) for suite, tasks in pairs.items()}
        figures = {kind: sum(o.kind == kind for o in outcomes) for kind in ("unscored", "plumbing", "closed")}
        reason = "plumbing" if figures["plumbing"] else selection_reason(list(suites.values()))
        winner = candidate if reason == "held" else 0
        return Verdict("measured", reason, winner=winner, figures=figures, suites=suites)

    def _sweep(self, case: Case) -> Sweep:
        return Sweep(1 if case.deterministic else self.repeats)


def selection_reason(lifts: Sequence[Lift]) -> str:
    if any(lift.finding == "loss" for lift in lifts):
        return "loss"
    fell, rose = sum(lift.lift < 0 for lift in lifts), sum(lift.lift > 0 for lift in lifts)
    return "more_fell" if fell > rose else "held"


def lift_of(tasks: Sequence[Sequence[tuple[int, int]]]) -> Lift:
    """The lift over tasks that each have some (baseline, candidate) rewards."""
    baselines = [sum(before for before, _ in pairs) / (len(pairs) * ONE) for pairs in tasks]
    candidates = [sum(after for _, after in pairs) / (len(pairs) * ONE) for pairs in tasks]
    differences = [after - before for before, after in zip(baselines, candidates, strict=True)]
    low, high = (scaled(end) for end in interval(differences))
    finding: Finding = "gain" if low > 0 else "loss" if high < 0 else "inconclusive"
    baseline, candidate, lift = (
        scaled(math.fsum(values) / len(tasks)) for values in (baselines, candidates, differences)
    )
    return Lift(len(tasks), baseline, candidate, lift, low, high, finding)


def interval(differences: Sequence[float]) -> tuple[float, float]:
    """An approximate 95% interval for the mean of per-task differences, which lie in [-1, 1]."""
    count = len(differences)
    if count < 2:
        return -1.0, 1.0
    middle = math.fsum(differences) / count
    squares = math.fsum((difference - middle) * (difference - middle) for difference in differences)
    half = t_975(count - 1) * math.sqrt((squares + PRIOR_SQUARES) / (count * (count - 1)))
    return max(middle - half, -1.0), min(middle + half, 1.0)
