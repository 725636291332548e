"""The holdout report: each suite's lift over H0, with an interval for new tasks of the same kind."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from rsistore.gates.base import Case, Gate, Need, Outcome, Steps, pair_rewards
from rsistore.gates.maths import t_975
from rsistore.gates.sweep import Sweep
from rsistore.records.base import ONE, scaled
from rsistore.records.plans import TaskRef
from rsistore.records.trials import Finding, Lift, Slot, Verdict

# Added to the sum of squares, so that a few equal differences do not give an interval of no width.
PRIOR_SQUARES = 0.5
_COUNTED = ("unscored", "plumbing", "closed")

Pairs = Sequence[tuple[int, int]]  # (baseline, candidate) rewards


class Holdout(Gate, frozen=True):
    """Arm 0 is H0 and arm 1 the candidate. If nothing was kept, H0 is the only arm."""

    name = "holdout"

    repeats: int = 3

    def most_trials(self, case: Case) -> int:
        return self._sweep(case).most_trials(case)

    def steps(self, case: Case) -> Steps:
        slots = self._sweep(case).slots(case)
        return holdout_verdict(case, dict(zip(slots, (yield Need(slots)), strict=True)))

    def _sweep(self, case: Case) -> Sweep:
        return Sweep(1 if case.deterministic else self.repeats)


def holdout_verdict(case: Case, trials: Mapping[Slot, Outcome]) -> Verdict:
    candidate = min(1, case.arms - 1)
    draws = range(len(trials) // (case.arms * len(case.tasks)))
    suites = lifts_by_suite(case.tasks, partial(reward_pairs, trials.__getitem__, 0, candidate, draws))
    figures = {kind: sum(outcome.kind == kind for outcome in trials.values()) for kind in _COUNTED}
    reason = "plumbing" if figures["plumbing"] else selection_reason(list(suites.values()))
    winner = candidate if reason == "held" else 0
    return Verdict("measured", reason, winner=winner, figures=figures, suites=suites)


def reward_pairs(read: Callable[[Slot], Outcome], before: int, after: int, draws: range, task: str) -> Pairs:
    """Two arms' rewards on a task, draw by draw. An arm that is compared with itself ties."""
    pairs = [(read(Slot(before, draw, task)), read(Slot(after, draw, task))) for draw in draws]
    return [(old.reward, old.reward) if before == after else pair_rewards(old, new) for old, new in pairs]


def lifts_by_suite(tasks: Iterable[TaskRef], pairs_of: Callable[[str], Pairs]) -> dict[str, Lift]:
    """A group, or the copies of a task, count once: apart, they would narrow the interval for nothing."""
    suites: dict[str, dict[str, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))
    for task in tasks:
        suites[task.suite][task.unit] += pairs_of(task.name)
    return {suite: lift_of(list(units.values())) for suite, units in suites.items()}


def selection_reason(lifts: Sequence[Lift]) -> str:
    if any(lift.finding == "loss" for lift in lifts):
        return "loss"
    fell, rose = sum(lift.lift < 0 for lift in lifts), sum(lift.lift > 0 for lift in lifts)
    return "more_fell" if fell > rose else "held"


def lift_of(tasks: Sequence[Pairs]) -> Lift:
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
