"""How small a gain a set-up can detect four times in five. These are forecasts, not guarantees."""

import math
from collections.abc import Callable
from statistics import NormalDist

from msgspec import Struct

from rsistore.gates.betting.intervals import mean_interval
from rsistore.gates.holdout import PRIOR_SQUARES

POWER = 0.8
LIFT = 0.1  # the gain on which policies are compared
FEWEST_HOLDOUT_TASKS = 4  # on fewer, even a lift from 0 to 1 on every task is inconclusive

# The mean variance of one task's reward in a model fitted to public agent results.
TYPICAL_VARIANCE = 0.077

_z = NormalDist().inv_cdf


class PolicyForecast(Struct, frozen=True):
    """Rates are per edit, over the first ten rounds of a campaign."""

    policy: str
    chosen: bool
    bound: float | None  # on the false-keep rate, where one is proven
    false_keep_rate: float
    power: float  # how often a gain of LIFT is kept
    useless_trials: int  # the mean cost of a useless edit
    useful_trials: int
    rounds: int | None  # how many useless edits the budget pays for
    keep_is_possible: bool
    simulated_edits: int  # of each kind


def pairs_needed(lift: float, alpha: float, variance: float = TYPICAL_VARIANCE) -> int:
    """The cap with which the paired gate finds this lift, given `target = lift`."""
    return math.ceil((2 * variance + lift) * ((_z(1 - alpha) + _z(POWER) + 0.4) / lift) ** 2)


def gain_found(pairs: int, alpha: float, variance: float) -> float:
    """The smallest lift that so many pairs find."""
    return smallest(lambda lift: pairs_needed(lift, alpha, variance) <= pairs)


def interval_half_width(pairs: int, variance: float = TYPICAL_VARIANCE) -> float:
    """Of a verdict's interval after so many pairs, for an edit that changes little."""
    each_way = round(pairs * variance)
    return mean_interval([1, -1] * each_way + [0] * (pairs - 2 * each_way))[1]


def holdout_gain(tasks: int, repeats: int, variance: float) -> float | None:
    """Assumes that a lift falls whole on a few tasks, which is the hardest way to confirm it."""
    if tasks < FEWEST_HOLDOUT_TASKS:
        return None
    # Student's quantile by its Cornish-Fisher series, since importing scipy would slow `start` and `plan`.
    z, degrees = _z(0.975), tasks - 1
    quantile = z + (z**3 + z) / (4 * degrees) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * degrees**2)

    def confirmed(lift: float) -> bool:
        spread = lift * (1 - lift) + 2 * variance / repeats
        half_width = quantile * math.sqrt((spread + PRIOR_SQUARES / (tasks - 1)) / tasks)
        # Tasks are won whole, so without the continuity correction a small holdout is flattered.
        return lift - _z(POWER) * math.sqrt(spread / tasks) - 0.5 / tasks > half_width

    return smallest(confirmed)


def smallest(enough: Callable[[float], bool]) -> float:
    return next((step / 1000 for step in range(1, 1000) if enough(step / 1000)), 1.0)
