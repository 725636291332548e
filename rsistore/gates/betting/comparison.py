"""One comparison of the default gate, from its first pair to its verdict."""

from collections import defaultdict
from collections.abc import Generator, Sequence

from rsistore.gates.base import Case, Estimate, Need, Outcome, Steps, SuitePairs
from rsistore.gates.betting import guard
from rsistore.gates.betting.bets import LEVEL, CoverageBet, KellyBet, MixtureBet
from rsistore.gates.betting.deterministic import SinglePassBet
from rsistore.gates.betting.draws import Draws, RandomDraws, ShuffledDraws
from rsistore.gates.betting.intervals import lower_bound
from rsistore.gates.betting.pairs import Tally, count_pair, extra_unscored, repeats_exactly
from rsistore.records.base import ONE
from rsistore.records.claims import BetterOn, NoWorse
from rsistore.records.plans import TaskRef, suite_of
from rsistore.records.trials import Slot

# Once it has given up, a test reads a few more pairs if a loss is this close to being shown.
_NEARLY_SHOWN, _MOST_EXTRA_STEPS = 5, 20
_SHOWN = 1 / LEVEL
RERUN_PAIRS = 5  # before a KEEP, to check that a harness which is declared deterministic is so


def margin_of(case: Case) -> float:
    return case.claim.margin / ONE if isinstance(case.claim, NoWorse) else 0


def tested_tasks(case: Case) -> Sequence[TaskRef]:
    claim = case.claim
    return (
        [task for task in case.tasks if task.suite == claim.suite]
        if isinstance(claim, BetterOn)
        else case.tasks
    )


def guarded_suites(case: Case) -> set[str]:
    """A suite that is all that the test reads needs no guard."""
    suites = {task.suite for task in case.tasks}
    if isinstance(case.claim, BetterOn):
        return suites - {case.claim.suite}
    return suites if len(suites) > 1 else set()


class BettingComparison:
    """`bet` alone can pass a candidate. Those on a loss, on coverage and on each suite can only stop it."""

    def __init__(self, case: Case, arms: Sequence[int], draws: Draws, bet: KellyBet | SinglePassBet) -> None:
        self._case, self._arms, self.draws, self.bet = case, arms, draws, bet
        self._loss, self._coverage, self._tally = MixtureBet(), CoverageBet(), Tally()
        self._guard = guard.SuiteGuard(guarded_suites(case), margin_of(case))
        self._suites: dict[str, SuitePairs] = {}
        self._seen: set[str] = set()  # tasks
        self._differing: dict[Slot, Outcome] = {}
        self._contradicts_plan = False

    def steps(self) -> Steps:
        stop = yield from self._test()
        if stop in ("better", "futile", "cap"):
            yield from self._read_suites(guard.CLEARED if stop == "better" else guard.SUSPECT)
        reason = self._reason(stop)
        if reason in ("better", "no_worse") and not (yield from repeats_exactly(self._differing)):
            reason = "plumbing"
        return self._tally.verdict(reason, min(self.bet.wealth, 1e9))

    def estimate(self) -> Estimate | None:
        """What the pairs so far show, whether or not the comparison has ended."""
        if not self._suites:
            return None
        low = lower_bound(self.bet.log_wealth, min(LEVEL, 1 / self.bet.goal))
        high = -lower_bound(self._loss.log_wealth)
        suites = {
            name: pairs._replace(worse=name in self._guard.worse) for name, pairs in self._suites.items()
        }
        return Estimate((min(low, high), max(low, high)), suites, self._tally.means, self._tally.figures)

    def _test(self) -> Generator[Need, Sequence[Outcome], str | None]:
        stop, extra_steps = None, 0
        for step in range(self.draws.count):
            need = self.draws.need(step)
            outcomes = yield need
            difference = self._count(need.slots, outcomes)
            self._bet_against(outcomes, difference)
            if self._contradicts_plan:
                break
            if self._coverage.wealth >= _SHOWN:
                return "coverage"
            extra_steps += stop is not None
            stop = stop or self.bet.add(difference)
            if self._guard.worse or stop == "better" or extra_steps == _MOST_EXTRA_STEPS:
                break
            if stop and not any(_NEARLY_SHOWN <= bet.wealth < _SHOWN for bet in (self._loss, self._coverage)):
                break
        return stop

    def _bet_against(self, outcomes: Sequence[Outcome], difference: float) -> None:
        unscored, closed = 0, False
        for reference, candidate in zip(outcomes[::2], outcomes[1::2], strict=True):
            self._tally.add(reference, candidate)
            unscored += extra_unscored(reference, candidate)
            closed = closed or "closed" in (reference.kind, candidate.kind)
        self._coverage.add(2 * unscored / len(outcomes))
        self._loss.add(-1 if closed else -difference)  # an outage shows no loss

    def _count(self, slots: Sequence[Slot], outcomes: Sequence[Outcome]) -> float:
        """Note one step's pairs in their suites, and return the candidate's mean lead."""
        leads, total = defaultdict[str, list[int]](list), 0
        for index in range(0, len(slots), 2):
            task, reference, candidate = slots[index].task, outcomes[index], outcomes[index + 1]
            self._contradicts_plan |= "plumbing" in (reference.kind, candidate.kind)
            lead = count_pair(self._suites, task, reference, candidate)
            leads[suite_of(task)].append(lead)
            total += lead
            if self._case.deterministic:
                self._seen.add(task)
                if lead and len(self._differing) < 2 * RERUN_PAIRS:
                    self._differing |= {slots[index]: reference, slots[index + 1]: candidate}
        for suite, own in leads.items():
            self._guard.add(suite, sum(own) / (len(own) * ONE))
        return 2 * total / (len(slots) * ONE)

    def _read_suites(self, enough: float) -> Generator[Need, Sequence[Outcome], None]:
        """Read on in each suite until its clearance is enough, or one of them is shown to be worse."""
        for suite in self._guard.suites:
            tasks = [task for task in self._case.tasks if task.suite == suite and task.name not in self._seen]
            draws = self._extra_draws(suite, tasks)
            for step in range(draws.count):
                if self._guard.worse or self._contradicts_plan or self._guard.clearance(suite) >= enough:
                    break
                need = draws.need(step)
                self._count(need.slots, (yield need))
            if self._seen.issuperset(task.name for task in tasks):
                self._guard.settle(suite)

    def _extra_draws(self, suite: str, tasks: Sequence[TaskRef]) -> Draws:
        seed = f"{self._case.seed}/{suite}"
        if self._case.deterministic:
            return ShuffledDraws(seed, tasks, self._arms, guard.MOST_EXTRA_STEPS)
        # They are numbered past the test's own draws and the one of `must_pass`, so each is a fresh trial.
        first = self.draws.first + self.draws.count + 1
        return RandomDraws(seed, tasks, self._arms, guard.MOST_EXTRA_STEPS, first)

    def _reason(self, stop: str | None) -> str:
        asks_no_worse = isinstance(self._case.claim, NoWorse)
        if self._contradicts_plan:
            return "plumbing"
        if stop == "coverage":
            return stop
        if stop == "better" and not self._guard.worse:
            return "no_worse" if asks_no_worse else stop
        if asks_no_worse and self._loss.wealth >= _SHOWN:
            return "worse"
        if self._guard.worse or stop is None:
            return "suite_worse"
        return "not_as_good" if asks_no_worse else stop
