"""Bets against the hypothesis that some values in [-1, 1] have a mean of at most `null`.

Each starts with a wealth of 1. If the hypothesis holds, the wealth ever reaches 1 / alpha with a chance of
at most alpha. docs/explanation/gate.md has the proof. What decides a verdict uses only the arithmetic of
gates/maths.py.
"""

import math
from collections import Counter
from typing import Literal

from rsistore.gates.maths import ln

Stop = Literal["better", "futile", "cap"]

# The level of what a verdict says beside its answer: a loss, a worse suite, and each end of its interval.
LEVEL = 0.05

_STAKES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 0.9, 0.99)
_MOST_WEALTH = 1e200  # so that no product overflows
_RUIN = 0.02


def payoff(value: float, null: float) -> float:
    """What a stake of 1 wins. It is at least -1, and has a mean of at most 0 under the hypothesis."""
    return (value - null) / (1 + null)


class KellyBet:
    """Stakes the share of its wealth that would grow it fastest if the mean were `target` above `null`."""

    def __init__(
        self,
        alpha: float,
        target: float,
        beta: float,
        cap: int,
        null: float = 0,
        *,
        seldom_ties: bool = False,
    ) -> None:
        self._prior = 20 if seldom_ties else 4  # the squares of 20 values that it imagines before the first
        self.goal, self.wealth = 1 / alpha, 1.0
        self._target, self._cap, self._null = target, cap, null
        self._ln_beta, self._ruin = ln(beta), min(beta, _RUIN)
        self._ln_shortfall = ln(self.goal)
        self._sum = self._squares = self._sizes = 0.0
        self._placed: list[tuple[float, float]] = []  # each share of the wealth, and the value that followed

    def add(self, value: float) -> Stop | None:
        """Bet on one more value. Returns why to stop, if it is time."""
        stake, x = self._stake(), payoff(value, self._null)
        self._placed.append((stake / self.wealth, value))
        if x:
            self.wealth += stake * x
            self._ln_shortfall = ln(self.goal / self.wealth)
            self._sum += x
            self._squares += x * x
            self._sizes += abs(x)
        if self.wealth >= self.goal:
            return "better"
        n = len(self._placed)
        support = self._target * (self._sum - n * self._target / 2)
        if self.wealth <= self._ruin or support <= self._ln_beta * (self._prior - 2 + self._squares) / (
            20 + n
        ):
            return "futile"
        return "cap" if n == self._cap else None

    def _stake(self) -> float:
        """It may depend on earlier values only, and must be below the wealth, or the bound would not hold."""
        n, target, wealth = len(self._placed), self._target, self.wealth
        mean = max(target, (self._sum + 40 * target) / (n + 40))
        variance = (self._prior + self._squares) / (20 + n)
        to_finish = math.sqrt(2 * self._ln_shortfall / (variance * (self._cap - n)))
        share = min(max(mean / variance, to_finish), 0.9)
        # Wealth beyond the goal is wasted. The floor keeps small wins from nearing the goal for ever.
        missing = max(1.001 * (self.goal - wealth), 0.05 * self.goal)
        typical_win = (1 + self._squares) / (1 + self._sizes)
        return min(share * (wealth + 0.04), 0.95 * wealth, missing / typical_win)

    def log_wealth(self, null: float) -> float:
        """What the same shares would have made against another hypothesis."""
        return sum(math.log1p(share * payoff(value, null)) for share, value in self._placed)


class MixtureBet:
    """Divides its wealth among nine fixed stakes, so the order of the values does not matter."""

    def __init__(self, null: float = 0) -> None:
        self.wealth, self._null = 1.0, null
        self._parts = [1.0] * len(_STAKES)
        self._values: Counter[float] = Counter()

    def add(self, value: float) -> None:
        self._values[value] += 1
        if x := payoff(value, self._null):
            total = 0.0
            for index, stake in enumerate(_STAKES):
                part = self._parts[index] = min(self._parts[index] * (1 + stake * x), _MOST_WEALTH)
                total += part
            self.wealth = total / len(_STAKES)

    def log_wealth(self, null: float) -> float:
        """What the same stakes would have made against another hypothesis."""
        payoffs = [(payoff(value, null), count) for value, count in self._values.items()]
        logs = [sum(count * math.log1p(stake * x) for x, count in payoffs) for stake in _STAKES]
        highest = max(logs)
        return highest + math.log(sum(math.exp(log - highest) for log in logs) / len(logs))


class CoverageBet:
    """That the candidate's trials are unscored at least 2 points more often than the incumbent's."""

    def __init__(self) -> None:
        self.wealth = 1.0

    def add(self, extra_unscored: float) -> None:
        self.wealth *= 1 + 0.5 * (extra_unscored - 0.02)
