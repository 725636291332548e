"""The page's sections for the holdout's analyses and for the measures. They are listed in sections.py."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from markupsafe import Markup

from rsistore.campaign.findings import Checkpoint, Findings
from rsistore.gates.presets import frontier as frontiers
from rsistore.records.base import ONE
from rsistore.records.plans import HOLDOUT
from rsistore.reports import captions, charts
from rsistore.reports.charts import Point, Series
from rsistore.reports.details import Details
from rsistore.reports.dossier import Dossier
from rsistore.reports.measure_tables import measure_tables
from rsistore.reports.measures import measures_of

MOST_POINTS = 1_000

Values = Mapping[str, object] | None


def checkpoints(dossier: Dossier, details: Details) -> Values:
    if len(rows := _findings(dossier).checkpoints) < 2:
        return None
    drawn = {suite: _checkpoint_chart(suite, rows) for suite in rows[0].suites}
    return _values(dossier, rows=rows, charts=drawn)


def attribution(dossier: Dossier, details: Details) -> Values:
    if not (rows := _findings(dossier).attribution):
        return None
    drops = [drop for row in rows for drop in row.suites.values()]
    return _values(dossier, rows=rows, chart_of=lambda drop: charts.lift_chart(drop, drops))


def transfer(dossier: Dossier, details: Details) -> Values:
    return _values(dossier, rows=rows) if (rows := _findings(dossier).transfer) else None


def control(dossier: Dossier, details: Details) -> Values:
    return _values(dossier, controls=controls) if (controls := _findings(dossier).control) else None


def frontier(dossier: Dossier, details: Details) -> Values:
    points = frontiers.points_of((answer.question, answer.decision) for answer in dossier.timeline.answers)
    if len(points) < 2:
        return None
    unit = "input tokens" if dossier.plan.model else "bytes"
    chart = _frontier_chart(dossier, points, unit)
    return _values(dossier, chart=chart, unit=unit, finalists=_findings(dossier).finalists)


def calibration(dossier: Dossier, details: Details) -> Values:
    """What was measured of H0 alone, before any round."""
    alone = [a for a in dossier.timeline.answers if len(a.question.arms) == 1 and a.question.stage != HOLDOUT]
    return {"answers": alone} if alone else None


def measures(dossier: Dossier, details: Details) -> Values:
    if not (dossier.verification.intact and dossier.timeline.receipts):
        return None
    return {"tables": list(measure_tables(measures_of(dossier.history, dossier.timeline)))}


def _findings(dossier: Dossier) -> Findings:
    return dossier.holdout.analyses if dossier.verification.intact and dossier.holdout else Findings()


def _values(dossier: Dossier, **values: object) -> Values:
    return {"captions": captions, "note": captions.findings_note(_findings(dossier)), **values}


def _checkpoint_chart(suite: str, rows: Sequence[Checkpoint]) -> Markup:
    lifts, last = [row.suites[suite] for row in rows], len(rows) - 1
    points = [Point(n, lift.lift, f"H{n}: {captions.signed(lift.lift)}") for n, lift in enumerate(lifts)]
    series = [Series("zero", [Point(-0.4, 0), Point(last + 0.4, 0)]), Series("incumbent", points)]
    for number, lift in enumerate(lifts[1:], 1):
        ends = [Point(number, end) for end in lift.interval]
        series += [Series(f"interval {lift.finding}", ends), Series(lift.finding, [points[number]], dots=5)]
    heights = [0, *(end for lift in lifts[1:] for end in lift.interval)]
    y = charts.round_ticks(min(heights), max(heights), lambda value: f"{value:+g}" if value else "0")
    x = {tick: f"H{tick:.0f}" for tick in charts.whole_ticks(0, last)}
    return charts.plot(f"Lift over H0 on {suite}, by checkpoint", series, x, y)


def _frontier_chart(dossier: Dossier, points: Sequence[frontiers.Point], unit: str) -> Markup:
    def dot(point: frontiers.Point) -> Point:
        commit, score = point.arm.commit, point.score / ONE
        tip = f"{dossier.name_of(commit)}, {score:.2f}: {dossier.subject_of(commit)[:80]}"
        return Point(point.context, score, tip)

    best = frontiers.pareto(points)
    others = [point for point in points if point not in best]
    if len(others) > MOST_POINTS:
        dossier.left_out.append(f"The first {len(others) - MOST_POINTS:,} harnesses behind the frontier.")
    stairs = [Point(after.context, before.score / ONE) for before, after in pairwise(best)]
    line = sorted([*stairs, *(Point(point.context, point.score / ONE) for point in best)])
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
