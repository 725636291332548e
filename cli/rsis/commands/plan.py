from collections.abc import Iterator

import click

from rsis.app import App, define
from rsis.text import Line, count, fields, warnings
from rsis.views.costs import cost_text, limits_text, split_lines
from rsistore.campaign import scoring
from rsistore.campaign.forecast import Forecast, forecast


@define(Forecast, "rsis plan", "rsis plan --pilot 10")
@click.option(
    "--pilot",
    type=click.IntRange(1, 100_000),
    metavar="N",
    help="First run N train trials, to measure price and time.",
)
def command(app: App, pilot: int | None) -> None:
    """Forecast the splits, the cost and the smallest gain that can show.

    Without --pilot it runs no trial and writes nothing.
    """
    experiment = app.experiment()
    if pilot:
        scoring.pilot(experiment, pilot)
    app.show(forecast(experiment), view)


def view(plan: Forecast) -> Iterator[Line]:
    yield from split_lines(plan.suites)
    yield ""
    parts = (
        f" (gate {plan.gate_gain:+.2f}, holdout {plan.holdout_gain:+.2f})"
        if plan.gate_gain is not None
        else ""
    )
    yield from fields(
        ("policy", plan.policy),
        ("a comparison", f"at most {cost_text(plan.comparison)}"),
        ("the holdout", cost_text(plan.holdout)),
        ("measured on", count(plan.measured_trials, "trial") if plan.measured_trials else None),
        ("budget left", limits_text(plan.left) or "no limit"),
        ("baseline", None if plan.baseline_score is None else f"{plan.baseline_score:.2f} on train"),
        ("can detect", f"a gain of {plan.detectable_gain:+.2f}, four times in five{parts}"),
    )
    yield from warnings(plan.warnings)
