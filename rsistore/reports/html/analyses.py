"""The page's sections for the holdout's analyses and for the measures. They are listed in sections.py."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from markupsafe import Markup

from rsistore.experiment.findings import Checkpoint, Findings
from rsistore.gates.pareto import Point, pareto, points_of
from rsistore.queries.measures import measures_of
from rsistore.records.base import ONE
from rsistore.records.plans import HOLDOUT
from rsistore.reports.content import ReportContent
from rsistore.reports.html import charts
from rsistore.reports.html.charts import ChartPoint, Series
from rsistore.reports.html.details import Details
from rsistore.reports.text import captions
from rsistore.reports.text.measure_tables import measure_tables

MOST_POINTS = 1_000

Values = Mapping[str, object] | None


def checkpoints(content: ReportContent, details: Details) -> Values:
    if len(rows := _findings(content).checkpoints) < 2:
        return None
    drawn = {suite: _checkpoint_chart(suite, rows) for suite in rows[0].suites}
    return _values(content, rows=rows, charts=drawn)


def attribution(content: ReportContent, details: Details) -> Values:
    if not (rows := _findings(content).attribution):
        return None
    drops = [drop for row in rows for drop in row.suites.values()]
    return _values(content, rows=rows, chart_of=lambda drop: charts.lift_chart(drop, drops))


def transfer(content: ReportContent, details: Details) -> Values:
    return _values(content, rows=rows) if (rows := _findings(content).transfer) else None


def control(content: ReportContent, details: Details) -> Values:
    return _values(content, controls=controls) if (controls := _findings(content).control) else None


def frontier(content: ReportContent, details: Details) -> Values:
    points = points_of((answer.question, answer.decision) for answer in content.timeline.answers)
    if len(points) < 2:
        return None
    unit = "input tokens" if content.plan.model else "bytes"
    chart = _frontier_chart(content, points, unit)
    return _values(content, chart=chart, unit=unit, finalists=_findings(content).finalists)


def calibration(content: ReportContent, details: Details) -> Values:
    """What was measured of H0 alone, before any round."""
    alone = [a for a in content.timeline.answers if len(a.question.arms) == 1 and a.question.stage != HOLDOUT]
    return {"answers": alone} if alone else None


def measures(content: ReportContent, details: Details) -> Values:
    if not (content.verification.intact and content.timeline.receipts):
        return None
    return {"tables": list(measure_tables(measures_of(content.history, content.timeline)))}


def _findings(content: ReportContent) -> Findings:
    return content.holdout.analyses if content.verification.intact and content.holdout else Findings()


def _values(content: ReportContent, **values: object) -> Values:
    return {"captions": captions, "note": captions.findings_note(_findings(content)), **values}


def _checkpoint_chart(suite: str, rows: Sequence[Checkpoint]) -> Markup:
    lifts, last = [row.suites[suite] for row in rows], len(rows) - 1
    points = [ChartPoint(n, lift.lift, f"H{n}: {captions.signed(lift.lift)}") for n, lift in enumerate(lifts)]
    series = [Series("zero", [ChartPoint(-0.4, 0), ChartPoint(last + 0.4, 0)]), Series("incumbent", points)]
    for number, lift in enumerate(lifts[1:], 1):
        ends = [ChartPoint(number, end) for end in lift.interval]
        series += [Series(f"interval {lift.finding}", ends), Series(lift.finding, [points[number]], dots=5)]
    heights = [0, *(end for lift in lifts[1:] for end in lift.interval)]
    y = charts.round_ticks(min(heights), max(heights), lambda value: f"{value:+g}" if value else "0")
    x = {tick: f"H{tick:.0f}" for tick in charts.whole_ticks(0, last)}
    return charts.plot(f"Lift over H0 on {suite}, by checkpoint", series, x, y)


def _frontier_chart(content: ReportContent, points: Sequence[Point], unit: str) -> Markup:
    def dot(point: Point) -> ChartPoint:
        commit, score = point.arm.commit, point.score / ONE
        tip = f"{content.name_of(commit)}, {score:.2f}: {content.subject_of(commit)[:80]}"
        return ChartPoint(point.context, score, tip)

    best = pareto(points)
    others = [point for point in points if point not in best]
    if len(others) > MOST_POINTS:
        content.left_out.append(f"The first {len(others) - MOST_POINTS:,} harnesses behind the frontier.")
    stairs = [ChartPoint(after.context, before.score / ONE) for before, after in pairwise(best)]
    line = sorted([*stairs, *(ChartPoint(point.context, point.score / ONE) for point in best)])
    series = [
        Series("incumbent", line),
        Series("passed", [dot(point) for point in others[-MOST_POINTS:]], dots=4),
        Series("keep", [dot(point) for point in best], dots=6),
    ]
    sizes = [point.context for point in points]
    x = charts.round_ticks(min(sizes) - 1, max(sizes) + 1, "{:,.0f}".format, least_step=1)
    return charts.plot(
        "Selection score against context size", series, x, charts.SCORE_TICKS, x_title=f"context, in {unit}"
    )
