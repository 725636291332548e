from collections.abc import Iterator

import click

from rsis.app import App, define, runner_options
from rsis.text import Line, Piece, bold, dim, fields, table, warnings
from rsis.views.costs import cost_text, limits_text, split_lines
from rsis.views.examples import example_lines
from rsistore.campaign import run
from rsistore.campaign.planning.forecast import Forecast, budget_text, forecast
from rsistore.gates.power import FEWEST_HOLDOUT_TASKS, LIFT, PolicyForecast
from rsistore.queries.wording import count


@define(Forecast, "rsis plan", "rsis plan --pilot 10")
@click.option(
    "--pilot",
    type=click.IntRange(1, 100_000),
    metavar="N",
    help="First run N train trials, to measure price and time.",
)
@runner_options
def command(app: App, pilot: int | None) -> None:
    """Forecast the splits, the cost and the smallest gain that can show.

    It also compares the gate policies on a task set and a budget of this size, by simulation.
    Without --pilot it runs no trial and writes nothing.
    """
    experiment = app.experiment()
    if pilot:
        run.pilot(experiment, pilot)
    app.show(forecast(experiment), view)


def view(plan: Forecast) -> Iterator[Line]:
    yield from split_lines(plan.suites)
    yield ""
    yield from fields(
        ("policy", plan.policy),
        ("a comparison", f"at most {cost_text(plan.comparison)}"),
        ("the holdout", cost_text(plan.holdout)),
        ("measured on", count(plan.measured_trials, "trial") if plan.measured_trials else None),
        ("budget left", limits_text(plan.left) or "no limit"),
        ("it pays for", budget_text(plan.within_budget) if plan.within_budget else None),
        ("baseline", None if plan.baseline_score is None else f"{plan.baseline_score:.2f} on train"),
        ("can detect", _detectable_text(plan)),
    )
    yield from _policy_lines(plan)
    yield from example_lines(plan.examples)
    if plan.warnings:
        yield ""
    yield from warnings(plan.warnings)


def _detectable_text(plan: Forecast) -> str:
    if plan.holdout_gain is None:
        return f"no gain, however large: a suite needs at least {FEWEST_HOLDOUT_TASKS} holdout tasks"
    if plan.detectable_gain is None:
        return "no gain, however large: the gate keeps nothing"
    parts = (
        "in the holdout"
        if plan.gate_gain is None
        else f"gate {plan.gate_gain:+.2f}, holdout {plan.holdout_gain:+.2f}"
    )
    return f"a gain of {plan.detectable_gain:+.2f}, four times in five ({parts})"


def _policy_lines(plan: Forecast) -> Iterator[Line]:
    if not plan.policies:
        return
    heads = ["policy", ">false keeps", ">at most", f">keeps {LIFT:+.2f}", ">trials: useless", ">useful"]
    if plan.trials_for_comparisons is not None:
        heads.append(">rounds in budget")
    yield ""
    yield from table(heads, map(_policy_row, plan.policies))
    edits = sorted(policy.simulated_edits for policy in plan.policies)
    sizes = f"{edits[0]} to {edits[-1]}" if edits[0] < edits[-1] else f"{edits[0]}"
    yield [dim(f"Rough: simulated on typical tasks, with {sizes} edits a figure. Only `at most` is proven.")]


def _policy_row(forecast: PolicyForecast) -> list[Piece]:
    return [
        bold(f"{forecast.policy} (yours)") if forecast.chosen else forecast.policy,
        f"{forecast.false_keep_rate:.0%}",
        "no bound" if forecast.bound is None else f"{forecast.bound * 100:g}%",
        f"{forecast.power:.0%}" if forecast.keep_is_possible else "never",
        f"{forecast.useless_trials:,}",
        f"{forecast.useful_trials:,}",
        *([] if forecast.rounds is None else [f"{forecast.rounds:,}"]),
    ]
