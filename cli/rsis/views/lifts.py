"""A lift or a reward, as the cells of a table."""

from rsis.text import Piece, Styled
from rsistore.experiment.findings import SuiteLift
from rsistore.reports.text.captions import interval_text, signed

COLOURS = {"gain": "green", "inconclusive": "yellow", "loss": "red"}


def lift_cells(lift: SuiteLift) -> list[Piece]:
    return [f"{lift.tasks:,}", *change_cells(lift), Styled(lift.finding, COLOURS[lift.finding])]


def change_cells(lift: SuiteLift) -> list[Piece]:
    return [f"{lift.baseline:.2f}", f"{lift.candidate:.2f}", signed(lift.lift), interval_text(lift.interval)]


def reward_cell(reward: float) -> Piece:
    return Styled(f"{reward:.2f}", "green" if reward == 1 else "yellow" if reward else "red")
