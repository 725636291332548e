"""The suite guard: before a KEEP it reads on in each suite, and bars it if one is shown to be worse.

It can only turn a KEEP into a DISCARD, so it does not touch the bound on false keeps.
"""

from collections.abc import Collection

from rsistore.gates.betting.bets import LEVEL, MixtureBet

COLLAPSE = 0.5  # the fall in a suite's score that the guard looks for
MOST_EXTRA_STEPS = 30  # for each suite

# On the scale of `SuiteGuard.clearance`: five ties clear a suite, and one loss makes it suspect.
CLEARED, SUSPECT = 1.25, -0.5


class SuiteGuard:
    """Watches the candidate's lead in each suite. `worse` are those shown to have lost more than `margin`."""

    def __init__(self, suites: Collection[str], margin: float = 0) -> None:
        self.suites = sorted(suites)
        self.worse: set[str] = set()
        self._margin, self._goal = margin, len(suites) / LEVEL
        self._bets = {suite: MixtureBet(margin) for suite in suites}
        self._leads, self._counts = dict.fromkeys(suites, 0.0), dict.fromkeys(suites, 0)

    def add(self, suite: str, difference: float) -> None:
        if bet := self._bets.get(suite):
            bet.add(-difference)
            self._leads[suite] += difference
            self._counts[suite] += 1
            if bet.wealth >= self._goal:
                self.worse.add(suite)

    def clearance(self, suite: str) -> float:
        """The evidence for no change over a collapse: the lead over a fall of half that size."""
        return self._leads[suite] + self._counts[suite] * COLLAPSE / 2

    def settle(self, suite: str) -> None:
        """Every task of the suite has its one possible result, so a collapse is a fact on however few."""
        if self._leads[suite] <= -self._counts[suite] * max(COLLAPSE, self._margin):
            self.worse.add(suite)
