"""`kelly`, the default: a paired betting test with Kelly's stakes. docs/explanation/gate.md has the proof."""

from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import repeat

from msgspec.structs import replace

from rsistore.gates import power, required
from rsistore.gates.bank import BANK, StricterBank
from rsistore.gates.base import (
    CANDIDATE,
    INCUMBENT,
    Case,
    Curve,
    Estimate,
    Figures,
    Gate,
    OutcomeOf,
    Policy,
    Steps,
    feed,
    spec_of,
)
from rsistore.gates.betting import guard
from rsistore.gates.betting.bets import KellyBet
from rsistore.gates.betting.comparison import (
    RERUN_PAIRS,
    BettingComparison,
    guarded_suites,
    margin_of,
    tested_tasks,
)
from rsistore.gates.betting.deterministic import SinglePassBet
from rsistore.gates.betting.draws import RandomDraws, ShuffledDraws, units_of
from rsistore.gates.betting.stored import AFRESH, StoredDraws, wins_hold
from rsistore.gates.paired import Cap, Scope, alpha_share, bound_text, require_fractions
from rsistore.records.base import scaled
from rsistore.records.claims import NoWorse
from rsistore.records.plans import GateSpec, Plan, Stage
from rsistore.records.trials import Slot, Verdict

USUAL_CAP = 400
GOAL_TARGET = Decimal("0.3")  # where every suite has a `goal`: it wins 65% of the pairs
USUAL_TRIALS = 170  # of a comparison, in simulation
LAST_GAIN = 2  # the arm of the last harness that was kept for a gain, where that is not the incumbent


class Kelly(Gate, frozen=True):
    """With no `cap` it reads 400 pairs at most, or each task once if the harness is deterministic."""

    name = "kelly"
    takes_stored_trials = True
    reasons = {
        "no_worse": "any loss is less than the margin",
        "suite_worse": "it is worse on a suite",
    }

    alpha: Decimal = Decimal("0.05")
    cap: Cap | None = None
    target: Decimal = Decimal("0.1")
    beta: Decimal = Decimal("0.02")
    scope: Scope = "comparison"
    must_pass: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        require_fractions(alpha=self.alpha, target=self.target, beta=self.beta)

    @property
    def most_pairs(self) -> int:
        return self.cap or USUAL_CAP

    def check(self, plan: Plan, stage: Stage) -> None:
        required.check_names(self.must_pass, plan.tasks(*stage.splits))

    def for_claims(self) -> GateSpec:
        return spec_of(self)

    def reference_arm(self, case: Case) -> int:
        return LAST_GAIN if isinstance(case.claim, NoWorse) and case.arms > LAST_GAIN else INCUMBENT

    def steps(self, case: Case) -> Steps:
        if isinstance(case.claim, NoWorse) and case.trees[self.reference_arm(case)] == case.trees[CANDIDATE]:
            return Verdict("keep", "no_worse", CANDIDATE)
        failure = yield from required.failure(self.must_pass, case, self.most_pairs)
        if failure:
            return failure
        comparison = self._comparison(case)
        verdict = yield from comparison.steps()
        if verdict.result != "keep" or not isinstance(comparison.draws, StoredDraws):
            return verdict
        if (yield from wins_hold(comparison.draws, verdict.figures["pairs"])):
            return verdict
        verdict = yield from self._comparison(case, {AFRESH: 1}).steps()
        return replace(verdict, figures=verdict.figures | {AFRESH: 1})

    def _comparison(self, case: Case, figures: Figures | None = None) -> BettingComparison:
        """With a verdict's `figures`, the one that gave it."""
        arms, tasks, margin = (self.reference_arm(case), CANDIDATE), tested_tasks(case), margin_of(case)
        if not case.deterministic:
            draws = (
                StoredDraws(case.seed, tasks, self.most_pairs, afresh=AFRESH in (figures or ()))
                if case.stored_incumbent
                else RandomDraws(case.seed, tasks, arms, self.most_pairs)
            )
            return BettingComparison(case, arms, draws, self._bet(case.number, margin, case.all_raw))
        order, alpha = ShuffledDraws(case.seed, tasks, arms, self.cap), self._alpha(case.number)
        bet = SinglePassBet(alpha, order.count, -margin, exact=bool(margin) and order.has_every_task)
        return BettingComparison(case, arms, order, bet)

    def _alpha(self, number: int) -> float:
        return alpha_share(self.alpha, self.scope, number)

    def _bet(self, number: int = 1, margin: float = 0, all_raw: bool = False) -> KellyBet:
        """With a margin, the edit that it hopes to pass is one that changes nothing."""
        target = margin / (1 + margin) if margin else float(self.target)
        return KellyBet(
            self._alpha(number), target, float(self.beta), self.most_pairs, -margin, seldom_ties=all_raw
        )

    def most_trials(self, case: Case) -> int:
        extra = guard.MOST_EXTRA_STEPS * len(guarded_suites(case))
        pairs = self.most_pairs + extra
        if case.deterministic:
            sizes = sorted(map(len, units_of(case.tasks)), reverse=True)
            pairs = sum(sizes[: self.cap and self.cap + extra]) + RERUN_PAIRS
        trials = 3 * pairs + extra if case.stored_incumbent else 2 * pairs
        return len(required.slots(self.must_pass, case, self.most_pairs)) + trials

    def estimate(self, case: Case, figures: Figures | None, outcome_of: OutcomeOf) -> Estimate | None:
        comparison = self._comparison(case, figures)
        feed(comparison.steps(), outcome_of)
        return comparison.estimate()

    def curve(self, case: Case, figures: Figures, difference: Callable[[Slot], float | None]) -> Curve | None:
        """The bet's wealth, worked out again. It is given only if it ends where the verdict says."""
        comparison, values = self._comparison(case, figures), [1.0]
        bet, draws = comparison.bet, comparison.draws
        for step in range(min(draws.count, figures.get("pairs", 0))):
            leads = [lead for slot in draws.slots(step)[::2] if (lead := difference(slot)) is not None]
            if not leads:
                break
            stop = bet.add(sum(leads) / len(leads))
            values.append(bet.wealth)
            if stop:
                break
        agrees = figures.get("wealth") in (scaled(bet.wealth), None)  # none before the verdict
        return Curve(values, bet.goal) if agrees and len(values) > 1 else None

    def guarantee(self) -> str:
        return bound_text(self.alpha, self.scope)

    def false_keep_bound(self) -> float:
        return float(self.alpha)

    def can_keep(self) -> bool:
        return self.simulate(1, repeat(1)).result == "keep"

    def detectable_gain(self, variance: float, case: Case | None = None) -> float | None:
        """For a deterministic harness it is the fewest wins that are kept when no task is lost."""
        if case and case.deterministic:
            units = len(units_of(case.tasks)[: self.cap])
            wins = (won for won in range(1, units + 1) if self._keeps_wins(won))
            return next((won / units for won in wins), None)
        by_cap = power.gain_found(self.most_pairs, float(self.alpha), variance)
        return max(by_cap, 0.9 * float(self.target)) if self.can_keep() else None

    def _keeps_wins(self, won: int) -> bool:
        bet = SinglePassBet(float(self.alpha), won)
        return "better" in [bet.add(1) for _ in range(won)]

    def within(self, pairs: int) -> "Kelly":
        return replace(self, cap=min(pairs, self.cap or pairs))

    def simulate(self, number: int, differences: Iterator[int]) -> Verdict:
        """It leaves out the few pairs that show a loss once the bet has given up."""
        stop = next(filter(None, map(self._bet(number).add, differences)))
        return Verdict("keep", stop, CANDIDATE) if stop == "better" else Verdict("discard", stop)


class KellyPolicy(Policy, frozen=True):
    """Few false keeps and few missed gains, in as few trials as that allows."""

    name = "kelly"

    alpha: Decimal = Decimal("0.05")
    cap: Cap | None = None
    target: Decimal = Decimal("0.1")
    beta: Decimal = Decimal("0.02")
    scope: Scope = "comparison"
    must_pass: tuple[str | int, ...] = ()

    def __post_init__(self) -> None:
        self.gate()

    def gate(self) -> Kelly:
        must_pass = required.normalised(self.must_pass)
        return Kelly(self.alpha, self.cap, self.target, self.beta, self.scope, must_pass)

    def stages(self) -> dict[str, Stage]:
        gate = self.gate()
        return gate.judge_stage() | {BANK: StricterBank(8, gate.must_pass).stage()}
