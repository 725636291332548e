"""The charts of the report and the viewer, as inline SVG. They hold no script or colour: see style.css."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from markupsafe import Markup

from rsistore.experiment.results import SuiteLift
from rsistore.gates.base import Curve
from rsistore.reports.html.rendering import render

# Drawn about as wide as a phone, so that its text is as legible there as beside another chart.
_WIDTH = 420
_MOST_POINTS = 200
_MARGIN, _CHARACTER_WIDTH, _LINE_HEIGHT = 18, 7, 18

Ticks = Mapping[float, str]

SCORE_TICKS: Ticks = {quarter / 4: f"{quarter / 4:.2f}" for quarter in range(5)}


class ChartPoint(NamedTuple):
    x: float
    y: float
    tip: str = ""
    link: str = ""


class Series(NamedTuple):
    """A line, or dots of this radius. `look` is its CSS class."""

    look: str
    points: Sequence[ChartPoint]
    dots: float = 0
    fill: bool = False


def plot(
    description: str, series: Iterable[Series], x: Ticks, y: Ticks, *, x_title: str = "", height: int = 220
) -> Markup:
    """Each axis spans its ticks and all the points. `description` is for those who cannot see the chart."""
    drawn = [one for one in series if one.points]
    xs = [*x, *(point.x for one in drawn for point in one.points)]
    ys = [*y, *(point.y for one in drawn for point in one.points)]
    left = _MARGIN + _CHARACTER_WIDTH * max(map(len, y.values()), default=0)
    right, top, bottom = _WIDTH - _MARGIN, _MARGIN / 2, height - _LINE_HEIGHT * (2.3 if x_title else 1.3)
    return render(
        "chart.html",
        description=description,
        series=drawn,
        x_ticks=x,
        y_ticks=y,
        x_title=x_title,
        x=_scale(xs, left, right),
        y=_scale(ys, bottom, top),
        box={"width": _WIDTH, "height": height, "left": left, "right": right, "top": top, "bottom": bottom},
    )


def _scale(values: Sequence[float], start: float, end: float) -> Callable[[float], float]:
    """Maps the least of the values to `start`, and the greatest to `end`."""
    low, span = min(values), max(values) - min(values)
    return lambda value: round(start + (end - start) * ((value - low) / span if span else 0.5), 1)


def lift_chart(lift: SuiteLift, among: Iterable[SuiteLift]) -> Markup:
    """One suite's interval, on an axis that all of them share."""
    ends = [0.0, *(end for other in among for end in other.interval)]
    x = round_ticks(min(*ends, -max(ends) / 8), max(*ends, -min(ends) / 8), lambda v: f"{v:+g}" if v else "0")
    low, high = lift.interval
    series = [
        Series("zero", [ChartPoint(0, 0), ChartPoint(0, 1)]),
        Series(f"interval {lift.finding}", [ChartPoint(low, 0.5), ChartPoint(high, 0.5)]),
        Series(lift.finding, [ChartPoint(lift.lift, 0.5, f"{lift.lift:+.3f}")], dots=7),
    ]
    return plot(
        f"A lift of {lift.lift:+.2f}, from {low:+.2f} to {high:+.2f}", series, x, {0: "", 1: ""}, height=72
    )


def curve_chart(curve: Curve, result: str) -> Markup:
    pairs, needed = len(curve.values) - 1, curve.needed
    heights = [math.log10(max(value, 1e-9)) for value in curve.values] if needed else curve.values
    points = thinned([ChartPoint(pair, height) for pair, height in enumerate(heights)])
    series = [Series(result, points), Series(result, points[-1:], dots=4)]
    if needed:
        goal, floor = math.log10(needed), math.floor(min(heights))
        y = {floor: f"{10.0**floor:g}", 0: "1", goal: f"{needed:,.0f}"}
        series.insert(0, Series("goal", [ChartPoint(0, goal), ChartPoint(pairs, goal)]))
    else:
        y = dict(round_ticks(min(*heights, -1), max(*heights, 1), "{:g}".format))
    description = f"The evidence ends at {curve.values[-1]:.3g} after {pairs} pairs"
    return plot(description, series, whole_ticks(0, pairs), y, x_title="pairs", height=190)


def round_ticks(low: float, high: float, label: Callable[[float], str], least_step: float = 0) -> Ticks:
    """About five round numbers that span low to high."""
    rough = max((high - low) / 5, least_step) or 1
    unit = 10 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    first = math.floor(low / step + 1e-9)
    values = (round(n * step, 12) for n in range(first, max(math.ceil(high / step - 1e-9), first + 1) + 1))
    return {value: label(value) for value in values}


def whole_ticks(low: int, high: int) -> Ticks:
    ticks = round_ticks(low, high, "{:,.0f}".format, least_step=1)
    return {value: label for value, label in ticks.items() if low <= value <= high}


def thinned(points: Sequence[ChartPoint]) -> list[ChartPoint]:
    """Enough points for a line of this width. The last one stays."""
    return list(points[:: -math.ceil(len(points) / _MOST_POINTS)])[::-1] if points else []
