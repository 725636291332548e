"""The holdout's result."""

from collections.abc import Iterator

from rsis.text import Line, Styled, dim, named, table
from rsis.views.findings import findings_lines
from rsis.views.lifts import lift_cells
from rsistore.audit.looks import OTHER_LOOK
from rsistore.experiment.results import HoldoutReport
from rsistore.queries.wording import count, joined
from rsistore.reports.text.captions import fallback_text
from rsistore.reports.text.means import arms_text
from rsistore.reports.text.verdicts import values_texts


def holdout_lines(report: HoldoutReport) -> Iterator[Line]:
    heads = ["suite", ">tasks", ">H0", ">candidate", ">lift", "95% interval", "finding"]
    yield from table(heads, ([name, *lift_cells(lift)] for name, lift in report.suites.items()))
    if means := arms_text(report.arms):
        yield means
    yield from values_texts(report.values)
    yield ""
    if report.candidate == report.baseline:
        yield ["selected ", named(report.selected), ", which is H0: nothing was kept"]
    elif report.selected == report.baseline:
        cause = fallback_text(report.reason)
        yield [
            "selected ",
            named(report.selected),
            ", which is H0 and not ",
            named(report.candidate),
            f": {cause}",
        ]
    else:
        claim = "" if report.gained else ", though the holdout shows no gain"
        yield ["selected ", named(report.selected), " over H0 ", named(report.baseline), claim]
    yield [
        dim(
            joined(
                _look_text(report),
                count(report.trials, "trial"),
                f"{report.unscored} unscored" if report.unscored else None,
                f"resumed {count(report.resumed, 'time')}" if report.resumed else None,
                f"{report.sandbox} sandbox" + ("" if report.confined else ", which confines nothing"),
            )
        )
    ]
    for caveat in report.caveats:
        yield [Styled("caveat: ", "yellow"), caveat]
    yield from findings_lines(report.analyses)


def _look_text(report: HoldoutReport) -> str:
    if not report.sealed:
        return f"look {report.look} at these tasks: {report.reuse}"
    return "tasks opened more than once" if OTHER_LOOK in report.caveats else "sealed tasks, first look"
