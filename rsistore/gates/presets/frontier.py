"""`frontier`: score every candidate once, and keep the Pareto frontier of score against context size."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Annotated, NamedTuple

from msgspec import Meta
from msgspec.structs import replace

from rsistore.gates.base import CANDIDATE, INCUMBENT, Ask, Case, Gate, Need, Policy, Steps, mean, spec_of
from rsistore.gates.presets.common import NO_ERROR_RATE, bar
from rsistore.records.plans import JUDGE, Stage, suite_of
from rsistore.records.trials import Arm, Decision, Question, Slot, Verdict

SCORE = "score"  # the stage that scores H0

Size = Annotated[int, Meta(ge=1, le=100)]

_SUITE = "suite/"


class Point(NamedTuple):
    """`context` is a trial's mean input tokens or, where no model is metered, the harness's bytes."""

    arm: Arm
    score: int
    context: int
    suites: dict[str, int]

    @property
    def rank(self) -> tuple[int, int]:
        return self.score, -self.context


class Score(Gate, frozen=True):
    """Sweeps the last arm."""

    name = "frontier-score"

    repeats: Size = 1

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
        if fault := bar(outcomes) or unknown:
            return Verdict("discard", fault)
        suites = {_SUITE + suite: mean(rewards) for suite, rewards in by_suite.items()}
        context = mean([usage.input_tokens or 0 for usage in usages]) if usages else case.size_of(arm)
        score = mean(list(suites.values()))
        return Verdict(
            "measured", "scored", means=(score,), figures={"score": score, "context": context, **suites}
        )


class Highest(Score, frozen=True):
    """`last_kept` follows the highest score on record, and at equal scores the smaller context."""

    name = "frontier-highest"

    candidates: Size = 3

    def steps(self, case: Case) -> Steps:
        known = points_of(case.earlier())
        incumbent = next((point for point in known if point.arm.tree == case.trees[INCUMBENT]), None)
        scored = yield from super().steps(case)
        if not scored.figures:
            return scored
        point = _point(Arm("", case.trees[CANDIDATE]), scored)
        scored = replace(scored, means=(incumbent.score if incumbent else 0, point.score))
        if not incumbent or point.rank > incumbent.rank:
            return replace(scored, result="keep", reason="highest", winner=CANDIDATE)
        reason = "on_frontier" if point in pareto([*known, point]) else "dominated"
        return replace(scored, result="discard", reason=reason)


def points_of(decided: Iterable[tuple[Question, Decision]]) -> list[Point]:
    """Each harness that was scored, oldest first. A score belongs to a tree, so no edit inherits one."""
    points: dict[str, Point] = {}
    for question, decision in decided:
        verdict, arm = decision.verdict, question.arms[-1]
        if "context" in verdict.figures and verdict.result != "quarantine":
            points[arm.tree] = _point(arm, verdict)
    return list(points.values())


def pareto(points: Sequence[Point]) -> list[Point]:
    """Those that no other matches on both score and context, from the smallest context up."""
    frontier: list[Point] = []
    for point in sorted(points, key=lambda point: (point.context, -point.score)):
        if not frontier or point.score > frontier[-1].score:
            frontier.append(point)
    return frontier


def suite_winners(points: Sequence[Point]) -> dict[str, Point]:
    suites = points[0].suites if points else ()
    return {suite: max(points, key=lambda point: (point.suites[suite], -point.context)) for suite in suites}


def _point(arm: Arm, verdict: Verdict) -> Point:
    figures = verdict.figures
    suites = {key.removeprefix(_SUITE): value for key, value in figures.items() if key.startswith(_SUITE)}
    return Point(arm, figures["score"], figures["context"], suites)


class Frontier(Policy, frozen=True):
    name = "frontier"
    caveats = (NO_ERROR_RATE, "the proposer sees selection scores, so those scores flatter its candidates")

    candidates: Size = 3
    repeats: Size = 1

    def stages(self) -> dict[str, Stage]:
        return {
            SCORE: Stage(spec_of(Score(self.repeats)), ("validation",)),
            JUDGE: Stage(spec_of(Highest(self.repeats, self.candidates)), ("validation",), "last_kept"),
        }

    def simulate_start(self, ask: Ask) -> None:
        ask(SCORE, (INCUMBENT,))
