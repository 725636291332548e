"""The Pareto frontier of score against context size, among verdicts that have those two figures."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rsistore.records.trials import Arm, Decision, Question, Verdict

SUITE = "suite/"  # before a suite's name, in the figure that holds its score


class Point(NamedTuple):
    """`context` is a trial's mean input tokens or, where no model is metered, the harness's bytes."""

    arm: Arm
    score: int
    context: int
    suites: dict[str, int]

    @property
    def rank(self) -> tuple[int, int]:
        return self.score, -self.context


def points_of(decided: Iterable[tuple[Question, Decision]]) -> list[Point]:
    """Each harness that was scored, oldest first. A score belongs to a tree, so no edit inherits one."""
    points: dict[str, Point] = {}
    for question, decision in decided:
        verdict, arm = decision.verdict, question.arms[-1]
        if "context" in verdict.figures and verdict.result != "quarantine":
            points[arm.tree] = point_of(arm, verdict)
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


def point_of(arm: Arm, verdict: Verdict) -> Point:
    figures = verdict.figures
    suites = {key.removeprefix(SUITE): value for key, value in figures.items() if key.startswith(SUITE)}
    return Point(arm, figures["score"], figures["context"], suites)
