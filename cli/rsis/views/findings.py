"""The holdout's analyses, a table each."""

import textwrap
from collections.abc import Iterator, Sequence

from rsis.text import Line, Piece, Styled, dim, heading, named, table
from rsis.views.lifts import COLOURS, change_cells
from rsistore.experiment.findings import Attribution, Control, Findings, SuiteLift, Transfer
from rsistore.reports.text import captions
from rsistore.reports.text.captions import interval_text, signed

_SCORE = [">score", ">lift", "95% interval"]


def findings_lines(findings: Findings) -> Iterator[Line]:
    if findings == Findings():
        return
    if checkpoints := findings.checkpoints:
        yield from heading("checkpoints, against H0")
        yield from table(
            ["suite", "checkpoint", "commit", *_SCORE],
            (
                [suite, one.name, named(one.commit), *_score_cells(one.suites[suite], one.name)]
                for suite in checkpoints[0].suites
                for one in checkpoints
            ),
        )
    if finalists := findings.finalists:
        yield from heading("finalists, against H0")
        yield from table(
            ["suite", "finalist", ">context", *_SCORE, "in the search"],
            (
                [
                    *(suite, one.name, f"{one.context:,}"),
                    *_score_cells(one.suites[suite], one.name),
                    captions.finalist_text(one),
                ]
                for suite in finalists[0].suites
                for one in finalists
            ),
        )
    if findings.attribution:
        yield from heading("attribution: the drop when a module goes back to H0")
        heads = ["module", "suite", ">without", ">with", ">drop", "95% interval", "finding"]
        yield from table(heads, _attribution_rows(findings.attribution))
    if findings.transfer:
        yield from heading("transfer: each source's lift over its own H0")
        yield from transfer_lines(findings.transfer)
    if findings.control:
        yield from heading("control: H0 with the search's budget")
        heads = ["suite", "H0", ">score", ">candidate", ">lift", "95% interval"]
        yield from table(heads, _control_rows(findings.control))
        yield from ([dim(line)] for line in textwrap.wrap(captions.CONTROL, 100))
    yield ""
    yield [dim(captions.findings_note(findings))]


def transfer_lines(rows: Sequence[Transfer]) -> Iterator[Line]:
    targets = list(dict.fromkeys(suite for row in rows for suite in row.suites))
    yield from table(
        ["source", "evolved on", *(f"on {target}" for target in targets), "finding"],
        (
            [
                row.source,
                ", ".join(row.evolved_on),
                *(lift_cell(row.suites.get(target)) for target in targets),
                captions.REACH[row.reach],
            ]
            for row in rows
        ),
    )


def lift_cell(lift: SuiteLift | None) -> Piece:
    return (
        Styled(f"{signed(lift.lift)} ({interval_text(lift.interval)})", COLOURS[lift.finding]) if lift else ""
    )


def _score_cells(lift: SuiteLift, name: str) -> list[Piece]:
    if name == "H0":
        return [f"{lift.candidate:.2f}", "", ""]
    return [
        f"{lift.candidate:.2f}",
        Styled(signed(lift.lift), COLOURS[lift.finding]),
        interval_text(lift.interval),
    ]


def _attribution_rows(rows: list[Attribution]) -> Iterator[list[Piece]]:
    for row in rows:
        name = " + ".join(row.modules)
        if not row.suites:
            yield [name, *[""] * 5, captions.attribution_text(row, "", rows)]
        for suite, drop in row.suites.items():
            yield [name, suite, *change_cells(drop), captions.attribution_text(row, suite, rows)]


def _control_rows(controls: dict[str, Control]) -> Iterator[list[Piece]]:
    for suite, control in controls.items():
        yield [suite, "once", *change_cells(control.once)]
        yield [suite, f"mean of {control.attempts:,}", f"{control.mean:.2f}", "", "", ""]
        yield [suite, f"best of {control.attempts:,}", *change_cells(control.best)]
