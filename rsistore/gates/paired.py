"""`paired`: a sequential paired betting test. docs/explanation/gate.md gives the method and its guarantee."""

import math
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from itertools import repeat
from typing import Annotated, Any, Literal

from msgspec import Meta
from msgspec.structs import asdict

from rsistore.gates import power, required
from rsistore.gates.base import (
    CANDIDATE,
    INCUMBENT,
    Case,
    Curve,
    Estimate,
    Figures,
    Gate,
    Need,
    Outcome,
    OutcomeOf,
    Policy,
    Steps,
    SuitePairs,
    spec_of,
)
from rsistore.gates.betting.draws import drawn_index
from rsistore.gates.betting.intervals import mean_interval
from rsistore.gates.betting.pairs import Tally, count_pair, extra_unscored, repeats_exactly
from rsistore.gates.maths import ln
from rsistore.records.base import ONE, scaled
from rsistore.records.plans import GateSpec, Plan, Stage
from rsistore.records.trials import Slot, Verdict

Stop = Literal["better", "futile", "cap", "coverage"]
Cap = Annotated[int, Meta(ge=1, le=100_000)]
Scope = Literal["comparison", "campaign"]

# With campaign scope, this many comparisons use half of alpha, and all later ones the other half.
_EARLY_COMPARISONS = 10


class BettingGate(Gate, frozen=True):
    """Keeps a candidate that is no better than the incumbent at most `alpha` of the time."""

    reasons = {
        "futile": "no sign of a gain worth more trials",
        "cap": "the evidence fell short by the last pair",
        "must_pass": "it failed a task that must pass",
    }

    alpha: Decimal = Decimal("0.05")
    cap: Cap = 240
    target: Decimal = Decimal("0.1")
    beta: Decimal = Decimal("0.1")
    margin: Decimal = Decimal(0)
    scope: Scope = "comparison"
    must_pass: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        require_fractions(alpha=self.alpha, target=self.target, beta=self.beta)
        if not (self.margin.is_finite() and 0 <= self.margin < 1):
            raise ValueError(f"`margin` must be at least 0 and below 1, not {self.margin}")

    def for_claims(self) -> GateSpec | None:
        own = spec_of(self).settings
        return GateSpec(
            "kelly", 1, {key: own[key] for key in ("alpha", "cap", "target", "scope", "must_pass")}
        )

    def check(self, plan: Plan, stage: Stage) -> None:
        required.check_names(self.must_pass, plan.tasks(*stage.splits))

    def alpha_of(self, number: int) -> float:
        return alpha_share(self.alpha, self.scope, number)

    def most_trials(self, case: Case) -> int:
        draws = 2 * min(self.cap, len(case.tasks)) if case.deterministic else self.cap
        return len(required.slots(self.must_pass, case, self.cap)) + draws * len(self.arms_run(case))

    def arms_run(self, case: Case) -> Sequence[int]:
        return INCUMBENT, CANDIDATE

    def steps(self, case: Case) -> Steps:
        failure = yield from required.failure(self.must_pass, case, self.cap)
        return failure or (yield from self.compare(case))

    def compare(self, case: Case) -> Steps:
        bet, tally = Bet(self, case.number), Tally()
        differing: dict[Slot, Outcome] = {}
        stop = None
        while stop is None:
            slots = draw_slots(case, bet.pairs)
            incumbent, candidate = outcomes = yield Need(slots, later_slots(case, bet.pairs + 1, self.cap))
            difference = tally.add(incumbent, candidate)
            if "plumbing" in (incumbent.kind, candidate.kind):
                return tally.verdict("plumbing", bet.wealth)
            if case.deterministic and difference:
                differing.update(zip(slots, outcomes, strict=True))
            stop = bet.add(difference / ONE, extra_unscored(incumbent, candidate))
        if stop == "better" and not (yield from repeats_exactly(differing)):
            return tally.verdict("plumbing", bet.wealth)
        return tally.verdict(stop, bet.wealth)

    def curve(self, case: Case, figures: Figures, difference: Callable[[Slot], float | None]) -> Curve | None:
        """The test's wealth, worked out again. It is given only if it ends where the verdict says."""
        bet, values = Bet(self, case.number), [1.0]
        for draw in range(figures.get("pairs", 0)):
            if (lead := difference(draw_slots(case, draw)[0])) is None:
                return None
            stop = bet.add(lead)
            values.append(bet.wealth)
            if stop:
                break
        agrees = figures.get("wealth") in (scaled(bet.wealth), None)  # none before the verdict
        return Curve(values, 1 / self.alpha_of(case.number)) if agrees and len(values) > 1 else None

    def estimate(self, case: Case, figures: Figures | None, outcome_of: OutcomeOf) -> Estimate | None:
        """A deterministic harness's task counts once here, however often the test drew it."""
        arms, suites, tally = (self.reference_arm(case), CANDIDATE), dict[str, SuitePairs](), Tally()
        leads: dict[Slot, float] = {}
        for draw in range(self.cap if figures is None else figures.get("pairs", 0)):
            slots = draw_slots(case, draw, arms)
            reference, candidate = map(outcome_of, slots)
            if not (reference and candidate):
                break
            tally.add(reference, candidate)
            if slots[0] not in leads:
                leads[slots[0]] = count_pair(suites, slots[0].task, reference, candidate) / ONE
        return Estimate(mean_interval(leads.values()), suites, tally.means, tally.figures) if leads else None

    def guarantee(self) -> str | None:
        return None if self.margin else bound_text(self.alpha, self.scope)

    def false_keep_bound(self) -> float:
        return float(self.alpha)

    def can_keep(self) -> bool:
        return Bet(self).run(repeat(1)) == "better"


class Paired(BettingGate, frozen=True):
    """The test with nothing added, which is simple enough to be forecast without its trials."""

    name = "paired"

    def detectable_gain(self, variance: float, case: Case | None = None) -> float | None:
        """Futility ends most comparisons well below `target`, however large the cap."""
        by_cap = power.gain_found(self.cap, float(self.alpha), variance)
        return max(by_cap, 0.9 * float(self.target)) if self.can_keep() else None

    def simulate(self, number: int, differences: Iterator[int]) -> Verdict:
        stop = Bet(self, number).run(differences)
        return Verdict("keep", stop, CANDIDATE) if stop == "better" else Verdict("discard", stop)


class Bet:
    """The running test. `wealth` is the evidence for the candidate, and KEEP needs 1 / alpha of it."""

    def __init__(self, settings: BettingGate, number: int = 1) -> None:
        self._cap = settings.cap
        self._alpha, self._target = settings.alpha_of(number), float(settings.target)
        self._margin, self._ln_beta = float(settings.margin), ln(float(settings.beta))
        self.pairs = 0
        self.wealth = self._coverage_wealth = 1.0
        self._sum = self._sum_of_squares = 0.0

    def add(self, difference: float, extra_unscored: int = 0) -> Stop | None:
        """Fold in one pair, candidate less incumbent. Returns why to stop, if it is time."""
        self.pairs = n = self.pairs + 1
        x = difference + self._margin
        if x:
            self.wealth *= 1 + self._stake(n) * x
        self._coverage_wealth *= 1 + 0.5 * (extra_unscored - 0.02)
        self._sum += x
        self._sum_of_squares += x * x
        if self._coverage_wealth >= 20:
            return "coverage"
        if self._alpha * self.wealth >= 1:
            return "better"
        support = self._target * (self._sum - n * self._target / 2)
        if support <= self._ln_beta * (4 + self._sum_of_squares) / (20 + n):
            return "futile"
        return "cap" if n == self._cap else None

    def run(self, differences: Iterator[float]) -> Stop:
        """Add pairs until it is time to stop."""
        return next(filter(None, map(self.add, differences)))

    def _stake(self, n: int) -> float:
        """It may depend on earlier pairs only, or the bound would not hold."""
        variance = (4 + self._sum_of_squares) / (19 + n)
        shortfall = ln(1 / max(self._alpha * self.wealth, 1e-300))
        return min(max(math.sqrt(2 * shortfall / (variance * (self._cap - n + 1))), 0.25), 0.9)


def alpha_share(alpha: Decimal, scope: Scope, number: int) -> float:
    """The bound for a campaign's comparison of this number. The shares telescope to 1."""
    if scope == "comparison":
        return float(alpha)
    position = number + _EARLY_COMPARISONS
    return float(alpha) * _EARLY_COMPARISONS / (position * (position - 1))


def bound_text(alpha: Decimal, scope: Scope) -> str:
    rate = f"at most {float(alpha) * 100:g}% of the time"
    return f"A {scope} keeps an edit that is no better on the validation tasks {rate}."


def draw_slots(case: Case, draw: int, arms: Sequence[int] = (INCUMBENT, CANDIDATE)) -> list[Slot]:
    task = case.tasks[drawn_index(case.seed, draw, len(case.tasks))].name
    # A deterministic harness runs each task once, however often the task is drawn.
    number = 0 if case.deterministic else draw
    return [Slot(arm, number, task) for arm in arms]


def later_slots(
    case: Case, first: int, cap: int, arms: Sequence[int] = (INCUMBENT, CANDIDATE)
) -> Iterator[Slot]:
    for draw in range(first, cap):
        yield from draw_slots(case, draw, arms)


def require_fractions(**values: Decimal) -> None:
    for name, value in values.items():
        if not (value.is_finite() and 1e-9 <= value < 1):
            raise ValueError(f"`{name}` must lie between 0 and 1, not {value}")


class BettingPolicy(Policy, frozen=True):
    """The keys that every policy built on the paired test has."""

    alpha: Decimal = Decimal("0.05")
    cap: Cap = 240
    beta: Decimal = Decimal("0.1")
    scope: Scope = "comparison"
    must_pass: tuple[str | int, ...] = ()

    def __post_init__(self) -> None:
        self.gate()

    def gate(self) -> BettingGate:
        raise NotImplementedError

    def stages(self) -> dict[str, Stage]:
        return self.gate().judge_stage()

    def _settings(self) -> dict[str, Any]:
        return asdict(self) | {"must_pass": required.normalised(self.must_pass)}


class PairedPolicy(BettingPolicy, frozen=True):
    """The default of the first release."""

    name = "paired"

    target: Decimal = Decimal("0.1")

    def gate(self) -> BettingGate:
        return Paired(**self._settings())


class Explore(PairedPolicy, frozen=True):
    """Short comparisons, for more false keeps."""

    name = "explore"

    alpha: Decimal = Decimal("0.2")
    cap: Cap = 120
    beta: Decimal = Decimal("0.2")


class Thorough(PairedPolicy, frozen=True):
    """For when ideas are scarce and trials are not."""

    name = "thorough"

    alpha: Decimal = Decimal("0.2")
    cap: Cap = 360
    target: Decimal = Decimal("0.05")
