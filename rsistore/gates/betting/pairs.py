"""Counting pairs of trials, and running them again."""

from collections.abc import Callable, Generator, Mapping, Sequence

from rsistore.gates.base import CANDIDATE, INCUMBENT, Need, Outcome, SuitePairs, pair_rewards
from rsistore.records.base import scaled
from rsistore.records.plans import suite_of
from rsistore.records.trials import Slot, Verdict


class Tally:
    """The figures that a verdict shows."""

    def __init__(self) -> None:
        self._pairs = self._won = self._lost = self._incumbent = self._candidate = 0
        self._unscored = [0, 0]

    def add(self, incumbent: Outcome, candidate: Outcome) -> int:
        """Count one pair, and return the candidate's reward less the incumbent's."""
        before, after = pair_rewards(incumbent, candidate)
        self._pairs += 1
        self._incumbent += before
        self._candidate += after
        self._won += after > before
        self._lost += after < before
        self._unscored[INCUMBENT] += incumbent.kind == "unscored"
        self._unscored[CANDIDATE] += candidate.kind == "unscored"
        return after - before

    @property
    def means(self) -> tuple[int, int]:
        return round(self._incumbent / self._pairs), round(self._candidate / self._pairs)

    @property
    def figures(self) -> dict[str, int]:
        return {
            "pairs": self._pairs,
            "won": self._won,
            "lost": self._lost,
            "incumbent_unscored": self._unscored[INCUMBENT],
            "candidate_unscored": self._unscored[CANDIDATE],
        }

    def verdict(self, reason: str, wealth: float) -> Verdict:
        figures = self.figures | {"wealth": scaled(wealth)}
        if reason in ("better", "cheaper", "no_worse"):
            return Verdict("keep", reason, CANDIDATE, self.means, figures)
        return Verdict("discard", reason, INCUMBENT, self.means, figures)


def count_pair(suites: dict[str, SuitePairs], task: str, incumbent: Outcome, candidate: Outcome) -> int:
    """Add a pair to its suite's counts, and return the candidate's reward less the incumbent's."""
    before, after = pair_rewards(incumbent, candidate)
    won, lost, pairs, _ = suites.get(suite := suite_of(task)) or SuitePairs()
    suites[suite] = SuitePairs(won + (after > before), lost + (after < before), pairs + 1)
    return after - before


def extra_unscored(incumbent: Outcome, candidate: Outcome) -> int:
    return (candidate.kind == "unscored") - (incumbent.kind == "unscored")


def repeats_exactly(
    first: Mapping[Slot, Outcome], also: Callable[[Outcome], object] = lambda _: None
) -> Generator[Need, Sequence[Outcome], bool]:
    """Run these slots again. A noisy harness that is declared deterministic would often be kept."""
    if not first:
        return True
    again = yield Need([Slot(slot.arm, 1, slot.task) for slot in first])
    pairs = zip(first.values(), again, strict=True)
    return all((a.kind, a.reward, a.value, also(a)) == (b.kind, b.reward, b.value, also(b)) for a, b in pairs)
