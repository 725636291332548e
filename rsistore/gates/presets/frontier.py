"""`frontier`: score every candidate once, and keep the Pareto frontier of score against context size."""

from collections import defaultdict
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from rsistore.gates.base import CANDIDATE, INCUMBENT, Ask, Case, Gate, Need, Policy, Steps, mean
from rsistore.gates.pareto import SUITE, pareto, point_of, points_of
from rsistore.gates.presets.common import NO_ERROR_RATE, evidence_fault
from rsistore.records.plans import Stage, suite_of
from rsistore.records.trials import Arm, Slot, Verdict

SCORE = "score"  # the stage that scores H0

SmallCount = Annotated[int, Meta(ge=1, le=100)]


class Score(Gate, frozen=True):
    """Sweeps the last arm."""

    name = "frontier-score"
    figure_texts = {"context": lambda figures: f"context {figures['context']:,}"}

    repeats: SmallCount = 1

    def most_trials(self, case: Case) -> int:
        return self.repeats * len(case.tasks)

    def steps(self, case: Case) -> Steps:
        arm = case.arms - 1
        slots = [Slot(arm, draw, task.name) for draw in range(self.repeats) for task in case.tasks]
        outcomes = yield Need(slots)
        by_suite = defaultdict(list)
        for slot, outcome in zip(slots, outcomes, strict=True):
            by_suite[suite_of(slot.task)].append(outcome.reward)
        usages = [outcome.usage for outcome in outcomes if outcome.usage]
        unknown = (
            "unknown_cost" if any(usage.calls and usage.input_tokens is None for usage in usages) else None
        )
        if fault := evidence_fault(outcomes) or unknown:
            return Verdict("discard", fault)
        suites = {SUITE + suite: mean(rewards) for suite, rewards in by_suite.items()}
        context = mean([usage.input_tokens or 0 for usage in usages]) if usages else case.size_of(arm)
        score = mean(list(suites.values()))
        return Verdict(
            "measured", "scored", means=(score,), figures={"score": score, "context": context, **suites}
        )


class Highest(Score, frozen=True):
    """`last_kept` follows the highest score on record, and at equal scores the smaller context."""

    name = "frontier-highest"
    reasons = {
        "highest": "it has the highest score so far",
        "on_frontier": "it is on the frontier, for its smaller context",
        "dominated": "another harness scores as well with no more context",
    }

    candidates: SmallCount = 3

    def steps(self, case: Case) -> Steps:
        known = points_of(case.earlier())
        incumbent = next((point for point in known if point.arm.tree == case.trees[INCUMBENT]), None)
        scored = yield from super().steps(case)
        if not scored.figures:
            return scored
        point = point_of(Arm("", case.trees[CANDIDATE]), scored)
        scored = replace(scored, means=(incumbent.score if incumbent else 0, point.score))
        if not incumbent or point.rank > incumbent.rank:
            return replace(scored, result="keep", reason="highest", winner=CANDIDATE)
        reason = "on_frontier" if point in pareto([*known, point]) else "dominated"
        return replace(scored, result="discard", reason=reason)


class Frontier(Policy, frozen=True):
    name = "frontier"
    usual_analyses = ("finalists",)
    caveats = (NO_ERROR_RATE, "the proposer sees selection scores, so those scores flatter its candidates")

    candidates: SmallCount = 3
    repeats: SmallCount = 1

    def stages(self) -> dict[str, Stage]:
        return {SCORE: Score(self.repeats).stage(), **Highest(self.repeats, self.candidates).judge_stage()}

    def simulate_start(self, ask: Ask) -> None:
        ask(SCORE, (INCUMBENT,))
