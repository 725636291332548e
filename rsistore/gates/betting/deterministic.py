"""The test for a deterministic harness, in which each unit of tasks counts once."""

from rsistore.gates.betting.bets import LEVEL, MixtureBet, Stop
from rsistore.records.base import scaled

_FIRST_LOOK = 16
_EARLY_SHARE = 0.05  # of alpha, for all the looks before the last


class SinglePassBet:
    """A mixture bet over `count` values, which may pass only after 16, 32, 64… of them and at the end.

    Its bound holds at any fixed count, even if the tasks differ and the harness is flaky after all, so the
    looks divide alpha among them. With `exact`, the values are all that there are, and their mean decides.
    """

    def __init__(self, alpha: float, count: int, null: float = 0, *, exact: bool = False) -> None:
        self._alpha, self._count, self._null, self._exact = alpha, count, null, exact
        self._gain, self._loss = MixtureBet(null), MixtureBet(-null)
        self._seen, self._next_look, self._sum = 0, _FIRST_LOOK, 0.0
        self.goal = 1 / alpha
        self.log_wealth = self._gain.log_wealth

    @property
    def wealth(self) -> float:
        """What counts at the last look."""
        return (1 - _EARLY_SHARE) * self._gain.wealth

    def add(self, value: float) -> Stop | None:
        self._gain.add(value)
        self._loss.add(-value)
        self._seen += 1
        self._sum += value
        if self._seen == self._count:
            is_above = self._exact and scaled(self._sum) > scaled(self._null) * self._count
            return "better" if is_above or self.wealth >= self.goal else "cap"
        if self._seen == self._next_look:
            self._next_look *= 2
            if self._gain.wealth * self._alpha * _EARLY_SHARE * _FIRST_LOOK >= self._next_look:
                return "better"
        # Ties say nothing against a narrow gain, so only a loss ends it early.
        return "futile" if self._loss.wealth * LEVEL >= 1 else None
