"""The holdout's result."""

from collections.abc import Iterator

from rsis.text import Line, Piece, Styled, count, dim, joined, named, table
from rsistore.campaign.results import HoldoutReport, SuiteLift

_COLOURS = {"gain": "green", "inconclusive": "yellow", "loss": "red"}
_FALLBACKS = {
    "loss": "a suite found a loss",
    "more_fell": "more suites fell than rose",
    "plumbing": "the evidence contradicts the plan",
}


def holdout_lines(report: HoldoutReport) -> Iterator[Line]:
    heads = ["suite", ">tasks", ">H0", ">candidate", ">lift", "95% interval", "finding"]
    yield from table(heads, ([name, *lift_cells(lift)] for name, lift in report.suites.items()))
    yield ""
    if report.candidate == report.baseline:
        yield ["selected ", named(report.selected), ", which is H0: nothing was kept"]
    elif report.selected == report.baseline:
        cause = _FALLBACKS.get(report.reason, report.reason.replace("_", " "))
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
                "sealed tasks, first look"
                if report.sealed
                else f"look {report.look} at these tasks: {report.reuse}",
                count(report.trials, "trial"),
                f"{report.unscored} unscored" if report.unscored else None,
                f"resumed {count(report.resumed, 'time')}" if report.resumed else None,
                f"{report.sandbox} sandbox" + ("" if report.confined else ", which confines nothing"),
            )
        )
    ]


def _signed(value: float) -> str:
    """A finding turns on which side of zero an end lies, so a small one keeps its first digit."""
    places = next((places for places in range(2, 7) if round(value, places)), 2)
    return f"{value:+.{places}f}"


def lift_cells(lift: SuiteLift) -> list[Piece]:
    return [
        f"{lift.tasks:,}",
        f"{lift.baseline:.2f}",
        f"{lift.candidate:.2f}",
        _signed(lift.lift),
        " to ".join(map(_signed, lift.interval)),
        Styled(lift.finding, _COLOURS[lift.finding]),
    ]
