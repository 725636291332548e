"""Charts as inline SVG, drawn by pygal. They hold no script or colour: style.css styles each class."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple
from xml.etree import ElementTree

import pygal
from markupsafe import Markup
from pygal.style import Style

from rsistore.experiment.results import SuiteLift
from rsistore.gates.base import Curve
from rsistore.queries.texts import visible

# Drawn about as wide as a phone, so that its text is as legible there as beside another chart.
_WIDTH = 420
_MOST_POINTS = 80
_STYLE = Style(label_font_size=12, major_label_font_size=12, title_font_size=12)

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
    chart = pygal.XY(
        width=_WIDTH, height=height, margin=8, margin_right=20, css=[], js=[], style=_STYLE, show_legend=False
    )
    chart.xrange, chart.range = (min(xs), max(xs)), (min(ys), max(ys))
    chart.x_title, chart.truncate_label, chart.show_y_labels = x_title or None, -1, any(y.values())
    chart.margin_left = 8 if chart.show_y_labels else 20
    chart.x_labels, chart.y_labels = (
        [{"value": v, "label": t} for v, t in ticks.items()] for ticks in (x, y)
    )
    for one in drawn:
        values = [_value(point) for point in one.points]
        chart.add(
            "", values, stroke=not one.dots, show_dots=bool(one.dots), dots_size=one.dots, fill=one.fill
        )
    return _inline(chart.render_tree(), description, [one.look for one in drawn])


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
        f"A lift of {lift.lift:+.2f}, from {low:+.2f} to {high:+.2f}", series, x, {0: "", 1: ""}, height=92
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
    """Enough points for a line of this width: each takes pygal long. The last one stays."""
    return list(points[:: -math.ceil(len(points) / _MOST_POINTS)])[::-1] if points else []


def _value(point: ChartPoint) -> object:
    if not (point.tip or point.link):
        return point.x, point.y
    value: dict[str, object] = {"value": (point.x, point.y)}
    if point.tip:
        value["tooltip"] = visible(point.tip)
    if point.link:
        value["xlink"] = {"href": point.link}
    return value


def _inline(svg: ElementTree.Element, description: str, looks: Sequence[str]) -> Markup:
    """Without the parts that serve pygal's own script and styles."""
    for parent in list(svg.iter()):
        for child in list(parent):
            classes = child.get("class", "").split()
            unused = (
                child.tag in ("defs", "desc", "rect", ElementTree.Comment) or "tooltip-overlay" in classes
            )
            if unused or (child.tag == "title" and (parent is svg or parent.get("class") == "guides")):
                parent.remove(child)
            elif classes[:1] == ["series"]:
                child.set("class", f"series {looks[int(classes[1].removeprefix('serie-'))]}")
    box = svg.attrib["viewBox"]
    svg.attrib.clear()
    svg.attrib.update({"class": "chart", "viewBox": box, "role": "group", "aria-label": description})
    return Markup(ElementTree.tostring(svg, encoding="unicode"))
