"""The sections of the HTML page, in their order.

To add one, write a function that gives its template's values, or None where it does not apply; write
templates/sections/NAME.html; and list it in SECTIONS. Every template also gets the content, as `d`.
"""

from collections.abc import Callable
from typing import NamedTuple

from markupsafe import Markup

from rsistore.exchange.exporters.tables import selection_scores
from rsistore.gates.registry import gate_of
from rsistore.queries.timeline import TimelineRound, tokens_of, usd_of
from rsistore.queries.verdicts import judgement_of
from rsistore.queries.wording import count
from rsistore.records.base import DOLLAR
from rsistore.records.plans import JUDGE
from rsistore.records.snapshots import Commit
from rsistore.reports.content import ReportContent, spent_text
from rsistore.reports.html import analyses, charts
from rsistore.reports.html.analyses import Values
from rsistore.reports.html.charts import ChartPoint, Series
from rsistore.reports.html.details import Details
from rsistore.reports.html.lineage import places
from rsistore.rules.state import Spent

MOST_COMMITS = 400
MOST_DOTS = 1_000


class Section(NamedTuple):
    name: str
    title: str
    values: Callable[[ReportContent, Details], Values]


def holdout(content: ReportContent, details: Details) -> Values:
    if not ((report := content.holdout) and content.verification.intact):
        return {"report": None, "waiting": len(content.plan.tasks("holdout"))}
    lifts = report.suites.values()
    suites = [(name, lift, charts.lift_chart(lift, lifts)) for name, lift in report.suites.items()]
    return {"report": report, "suites": suites, "tasks": details.tasks[report.decision]}


def search(content: ReportContent, details: Details) -> Values:
    if not (rounds := content.timeline.rounds):
        return None
    charted = rounds[-MOST_DOTS:]
    if len(charted) < len(rounds):
        content.left_out.append(f"The scores of the first {count(len(rounds) - len(charted), 'round')}.")
    unit, spend_chart = _spend_chart(rounds)
    score_chart = _score_chart(content, charted, {one.number for one in details.rounds})
    return {"score_chart": score_chart, "spend_chart": spend_chart, "unit": unit}


def lineage(content: ReportContent, details: Details) -> Values:
    timeline, checkpoints = content.timeline, content.campaign.checkpoints
    keeps_last = sorted(timeline.rounds, key=lambda one: one.result == "keep")
    rounds = {one.candidate: one for one in keeps_last if one.candidate}
    everyone = list(dict.fromkeys([*timeline.commits, *rounds, *checkpoints]))[::-1]
    chosen = set(sorted(everyone, key=lambda commit: commit not in checkpoints)[:MOST_COMMITS])
    if more := len(everyone) - len(chosen):
        content.left_out.append(f"{count(more, 'earlier commit')} of the lineage.")

    def origin(commit: str) -> str | None:
        """The other side of the diff that its round shows."""
        if commit in checkpoints:
            return (None, *checkpoints)[checkpoints.index(commit)]
        if commit in rounds:
            return rounds[commit].incumbent
        return next(iter(content.history.store.get(commit, Commit).parents), None)

    parents = {commit: origin(commit) for commit in everyone if commit in chosen}
    linked = {one.number for one in details.rounds}
    return {"rows": list(places(parents, checkpoints[-1])), "rounds": rounds, "linked": linked}


def decisions(content: ReportContent, details: Details) -> Values:
    if not details.rounds:
        return None
    curves = {}
    for one in details.rounds:
        for answer in one.answers:
            if (listed := details.tasks.get(answer.id)) and (curve := listed.evidence.curve()):
                curves[answer.id] = curve, charts.curve_chart(curve, answer.decision.verdict.result)
    store = content.history.store
    return {
        "rounds": sorted(details.rounds, key=lambda one: one.number),
        "details": details,
        "curves": curves,
        "judgement_of": lambda decision: judgement_of(content.history, decision),
        "scores_of": selection_scores,
        "body_of": lambda commit: store.get(commit, Commit).message.partition("\n")[2].strip(),
    }


def checks(content: ReportContent, details: Details) -> Values:
    spec = content.plan.stages[JUDGE].gate
    return {"found": content.verification, "gate": spec, "promise": gate_of(spec).guarantee()}


SECTIONS = [
    Section("holdout", "Holdout", holdout),
    Section("checkpoints", "Checkpoints", analyses.checkpoints),
    Section("attribution", "Attribution", analyses.attribution),
    Section("transfer", "Transfer", analyses.transfer),
    Section("control", "Control", analyses.control),
    Section("frontier", "Frontier", analyses.frontier),
    Section("calibration", "Calibration", analyses.calibration),
    Section("search", "Search", search),
    Section("lineage", "Lineage", lineage),
    Section("decisions", "Decisions", decisions),
    Section("measures", "Measures", analyses.measures),
    Section("checks", "Checks", checks),
]


def _score_chart(content: ReportContent, rounds: list[TimelineRound], linked: set[int]) -> Markup | None:
    incumbents, kept, others = list[ChartPoint](), list[ChartPoint](), list[ChartPoint]()
    for one in rounds:
        before, after = selection_scores(one.deciding)
        if before is not None:
            incumbents.append(ChartPoint(one.number, before))
        if after is not None:
            tip = f"Round {one.number}, {after:.2f}: {content.subject_of(one.candidate)[:80]}"
            link = f"#round-{one.number}" if one.number in linked else ""
            (kept if one.result == "keep" else others).append(ChartPoint(one.number, after, tip, link))
    if not kept + others:
        return None
    first, last, size = rounds[0].number, rounds[-1].number, 5 if len(rounds) <= 40 else 2.5
    series = [
        Series("incumbent", incumbents),
        Series("incumbent", incumbents if len(rounds) <= 40 else [], dots=2.5),
        Series("passed", others, dots=size),
        Series("keep", kept, dots=size + 1),
    ]
    x = {first - 0.5: "", **charts.whole_ticks(first, last), last + 0.5: ""}
    return charts.plot("Selection scores by round", series, x, charts.SCORE_TICKS, x_title="round")


def _spend_chart(rounds: list[TimelineRound]) -> tuple[str, Markup]:
    """In the most telling unit that is known."""
    total = rounds[-1].total
    unit = "Dollars" if usd_of(total) else "Tokens" if tokens_of(total) else "Trials"

    def amount(spent: Spent) -> float:
        return {"Dollars": spent.nano_usd / DOLLAR, "Tokens": spent.tokens, "Trials": spent.trials}[unit]

    def label(value: float) -> str:
        if unit == "Dollars":
            return f"${value:,.6f}".rstrip("0").rstrip(".")
        return f"{value / 1e6:g}M" if amount(total) >= 1e6 and value else f"{value:,.0f}"

    points = [
        ChartPoint(one.number, amount(one.total), f"Round {one.number}: {spent_text(one.spent)}")
        for one in rounds
    ]
    line = charts.thinned([ChartPoint(0, 0), *points])
    series = [Series("spend", line, fill=True), Series("spend", points if len(points) <= 40 else [], dots=3)]
    y = charts.round_ticks(0, max(point.y for point in points), label, least_step=unit != "Dollars")
    x = charts.whole_ticks(0, len(rounds))
    return unit, charts.plot(f"{unit} spent by round", series, x, y, x_title="round")
