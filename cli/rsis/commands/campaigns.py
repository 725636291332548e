from collections.abc import Iterator, Sequence
from operator import attrgetter
from pathlib import Path

import click
from msgspec.structs import replace

from rsis.app import App, define
from rsis.places import stored_at
from rsis.text import Line, Piece, Styled, dim, heading, named, table
from rsis.views.findings import lift_cell, transfer_lines
from rsistore.queries.wording import count, dollars, joined
from rsistore.reports.commands.campaigns import CampaignRow, Campaigns, compare_campaigns
from rsistore.reports.text.measure_tables import measure_tables

_FACTORS = {"model": "model", "harness": "starting_harness", "policy": "policy"}


@define(Campaigns, "rsis campaigns", "rsis campaigns runs/* --by model", "rsis campaigns --measures")
@click.argument("places", nargs=-1, type=click.Path(exists=True, path_type=Path), metavar="[DIR]…")
@click.option("--by", type=click.Choice(list(_FACTORS), case_sensitive=False), help="Put like with like.")
@click.option("--measures", is_flag=True, help="Add usage, efficiency, consistency, robustness and safety.")
def command(app: App, places: Sequence[Path], by: str | None, measures: bool) -> None:
    """Compare campaigns by model, starting harness and policy.

    It lists those of this experiment, or of each DIR or bundle. Lift is from each one's holdout.
    """
    found = compare_campaigns([stored_at(app, place) for place in places] or [app.stored()])
    if by:
        factor = attrgetter(_FACTORS[by])
        found = replace(found, campaigns=sorted(found.campaigns, key=lambda row: factor(row) or ""))
    app.show(found, lambda shown: view(shown, measures=measures))


def view(found: Campaigns, *, measures: bool) -> Iterator[Line]:
    if not (rows := found.campaigns):
        yield "no campaign has started; begin one with `rsis start`"
        return
    heads = ["campaign", "model", "H0's tree", "policy", ">rounds", ">accepted", ">trials", ">cost"]
    yield from table(heads, map(_search_cells, rows))
    for suite in dict.fromkeys(suite for row in rows for suite in row.suites):
        yield from _suite_lines(suite, [row for row in rows if suite in row.suites])
    if waiting := [_name(row) for row in rows if not row.suites]:
        yield ""
        yield [dim(f"no holdout result yet: {', '.join(waiting)}")]
    if found.transfer:
        yield from [*heading("transfer: each source's lift over its own H0"), *transfer_lines(found.transfer)]
    if caveats := dict.fromkeys(caveat for row in rows for caveat in row.caveats):
        yield ""
    for caveat in caveats:
        names = [_name(row) for row in rows if caveat in row.caveats]
        yield [Styled("caveat: ", "yellow"), caveat, dim(f" ({', '.join(names)})")]
    for row in rows if measures else ():
        for title, table_heads, cells in measure_tables(row.measures):
            yield from [*heading(f"{_name(row)} · {title}"), *table(table_heads, cells)]


def _name(row: CampaignRow) -> str:
    return row.experiment if row.campaign == 1 else f"{row.experiment} #{row.campaign}"


def _search_cells(row: CampaignRow) -> list[Piece]:
    accepted = "" if row.accept_rate is None else f"{row.accept_rate:.0%}"
    cost = (
        dollars(row.usd) if row.usd is not None else count(row.tokens, "token") if row.tokens else "unknown"
    )
    factors: list[Piece] = [row.model or "none", named(row.starting_harness), row.policy]
    return [_name(row), *factors, f"{row.rounds:,}", accepted, f"{row.trials:,}", cost]


def _suite_lines(suite: str, rows: Sequence[CampaignRow]) -> Iterator[Line]:
    def cells(row: CampaignRow) -> list[Piece]:
        result = row.suites[suite]
        scores = [f"{result.tasks:,}", f"{result.baseline:.2f}", f"{result.candidate:.2f}"]
        each = "" if result.gain_per_round is None else f"{result.gain_per_round:+.3f}"
        note = joined(
            None if row.candidate_selected else "H0 selected", None if row.look == 1 else f"look {row.look}"
        )
        return [_name(row), *scores, lift_cell(result), each, joined(result.finding, note)]

    yield from heading(suite)
    heads = ["campaign", ">tasks", ">H0", ">candidate", "lift (95% interval)", ">a round", "finding"]
    yield from table(heads, map(cells, rows))
    if len({row.suites[suite].task_set for row in rows}) > 1:
        yield [dim("these are not all on the same holdout tasks")]
