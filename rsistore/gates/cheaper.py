"""Cheaper at equal quality: two tests on the same draws, and a KEEP needs both.

Cost is compared with the incumbent's. Quality is compared with H0's, or each KEEP could lose
another margin.
"""

from collections.abc import Sequence
from decimal import Decimal
from typing import Literal

from msgspec.structs import replace

from rsistore.errors import BadInput
from rsistore.gates.base import CANDIDATE, INCUMBENT, Case, Need, Outcome, Steps, mean
from rsistore.gates.betting.pairs import Tally, extra_unscored, repeats_exactly
from rsistore.gates.paired import (
    Bet,
    BettingGate,
    BettingPolicy,
    draw_slots,
    later_slots,
    require_fractions,
)
from rsistore.records.base import DOLLAR, ONE
from rsistore.records.plans import Plan, Stage
from rsistore.records.trials import Slot, Verdict

CostKind = Literal["tokens", "usd", "size"]
BASELINE = 2

# The smallest saving worth finding, as a share of the limit.
_SAVING = Decimal("0.05")


class Cheaper(BettingGate, frozen=True):
    """`limit` is the most that one trial's cost counts for, in tokens or dollars."""

    name = "cheaper"
    reasons = {
        "cheaper": "it is cheaper, and as good",
        "not_cheaper": "it is not cheaper",
        "not_as_good": "it is not shown to be as good",
    }
    needs_baseline = True

    cost: CostKind = "size"
    limit: Decimal | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cost == "size":
            if self.limit is not None:
                raise ValueError('`limit` has no use with `cost = "size"`')
        elif self.limit is None:
            raise ValueError(f"give `limit`, in {self.cost}: about four times what a usual trial costs")
        elif not (self.limit.is_finite() and 1e-9 <= self.limit <= 10**12):
            raise ValueError(f"`limit` must be above 0 and at most {10**12:,}, not {self.limit}")

    def for_claims(self) -> None:
        """Its question is about cost."""

    def check(self, plan: Plan, stage: Stage) -> None:
        super().check(plan, stage)
        if self.cost != "size" and plan.model is None:
            message = f"rsis.toml: `gate.cost` is {self.cost!r}, but only calls to a `[model]` are metered"
            raise BadInput("config", message, 'add a `[model]` table, or set `cost = "size"`')

    def arms_run(self, case: Case) -> Sequence[int]:
        """The arm that sets the standard of quality comes last."""
        if case.arms <= BASELINE:
            return CANDIDATE, INCUMBENT
        return (CANDIDATE, BASELINE) if self.cost == "size" else (CANDIDATE, INCUMBENT, BASELINE)

    def reference_arm(self, case: Case) -> int:
        return self.arms_run(case)[-1]

    def guarantee(self) -> None:
        """The bound is on cost and on the margin, and not on a gain in score."""

    def steps(self, case: Case) -> Steps:
        if self.cost != "size":
            return (yield from super().steps(case))
        before, after = case.size_of(INCUMBENT), case.size_of(CANDIDATE)
        verdict = (yield from super().steps(case)) if after < before else Verdict("discard", "not_cheaper")
        return _with_costs(verdict, [before], [after])

    def compare(self, case: Case) -> Steps:
        quality, tally = Bet(self, case.number), Tally()
        saving = Saving(self, case.number)
        arms, seen = self.arms_run(case), dict[Slot, Outcome]()
        as_good, reason, draw = False, None, 0
        while reason is None:
            slots = draw_slots(case, draw, arms)
            outcomes = yield Need(slots, later_slots(case, draw + 1, self.cap, arms))
            draw += 1
            candidate, standard = outcomes[0], outcomes[-1]
            difference = tally.add(standard, candidate)
            if case.deterministic:
                seen.update(zip(slots, outcomes, strict=True))
            if any(outcome.kind == "plumbing" for outcome in outcomes):
                reason = "plumbing"
                break
            if not as_good:
                stop = quality.add(difference / ONE, extra_unscored(standard, candidate))
                as_good = stop == "better"
                reason = "not_as_good" if stop in ("futile", "cap") else None if as_good else stop
            if not saving.shown:
                reason = reason or saving.add(outcomes[1], candidate)
            if as_good and saving.shown:
                reason = "cheaper" if (yield from repeats_exactly(seen, saving.cost_of)) else "plumbing"
        return _with_costs(tally.verdict(reason, quality.wealth), saving.before, saving.after)


class Saving:
    """The running test of cost. Sizes are exact, and were compared before any trial."""

    def __init__(self, gate: Cheaper, number: int) -> None:
        self._cost = gate.cost
        self._limit = float(gate.limit or 1) * (DOLLAR if gate.cost == "usd" else 1)
        self._bet = Bet(replace(gate, margin=Decimal(0), target=_SAVING), number)
        self.shown = gate.cost == "size"
        self.before: list[int] = []
        self.after: list[int] = []

    def cost_of(self, outcome: Outcome) -> int | None:
        usage = outcome.usage
        if usage is None or self._cost == "size":
            return None
        parts = [usage.nano_usd] if self._cost == "usd" else [usage.input_tokens, usage.output_tokens]
        return None if usage.calls and None in parts else sum(part or 0 for part in parts)

    def add(self, incumbent: Outcome, candidate: Outcome) -> str | None:
        """Fold in one pair. Returns why to discard, if it is time."""
        if "closed" in (incumbent.kind, candidate.kind):
            share = -1.0
        else:
            before, after = self.cost_of(incumbent), self.cost_of(candidate)
            if before is None or after is None:
                return "unknown_cost"
            self.before.append(before)
            self.after.append(after)
            share = (min(before, self._limit) - min(after, self._limit)) / self._limit
        stop = self._bet.add(share)
        self.shown = stop == "better"
        return "not_cheaper" if stop and not self.shown else None


def _with_costs(verdict: Verdict, before: Sequence[int], after: Sequence[int]) -> Verdict:
    costs = {"incumbent_cost": mean(before), "candidate_cost": mean(after)} if before else {}
    return replace(verdict, figures=verdict.figures | costs)


class CheaperPolicy(BettingPolicy, frozen=True):
    """A lower cost, for a loss of score below `margin`."""

    name = "cheaper"
    reads_only_scores = False

    cost: CostKind = "tokens"
    limit: Decimal | None = None
    margin: Decimal = Decimal("0.1")

    def gate(self) -> Cheaper:
        require_fractions(margin=self.margin)
        return Cheaper(**self._settings(), target=self.margin)
