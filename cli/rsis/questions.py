"""The options with which `judge` and `compare` ask whether an edit is no worse."""

from collections.abc import Callable

import click

from rsistore.campaign.claims import USUAL_MARGIN


def no_worse_options(command: Callable[..., None]) -> Callable[..., None]:
    loss = f"The loss of score that --no-worse must rule out: {USUAL_MARGIN} by default."
    asking = click.option(
        "--no-worse", is_flag=True, help="Ask whether it broke anything, not whether it gains."
    )
    return asking(click.option("--margin", type=float, metavar="X", help=loss)(command))
