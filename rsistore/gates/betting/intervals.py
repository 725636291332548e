"""A 90% interval for a mean, which holds whenever the test stopped and whatever made it stop.

It is the means that two bets, one each way, have not refuted. No verdict depends on it.
"""

import math
from collections.abc import Callable, Iterable

from rsistore.gates.betting.bets import LEVEL, MixtureBet

_HALVINGS = 32


def lower_bound(log_wealth: Callable[[float], float], level: float = LEVEL) -> float:
    """The highest mean that a bet refutes. Its wealth falls as the mean that it bets against rises."""
    refuted, possible, needed = -1.0, 1.0, -math.log(level)
    for _ in range(_HALVINGS):
        middle = (refuted + possible) / 2
        if log_wealth(middle) >= needed:
            refuted = middle
        else:
            possible = middle
    return refuted


def mean_interval(values: Iterable[float]) -> tuple[float, float]:
    """For values in [-1, 1] that were drawn independently."""
    above, below = MixtureBet(), MixtureBet()
    for value in values:
        above.add(value)
        below.add(-value)
    return lower_bound(above.log_wealth), -lower_bound(below.log_wealth)
