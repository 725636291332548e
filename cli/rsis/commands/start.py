from collections.abc import Iterator

import click

from rsis.app import App, define
from rsis.completing import complete_rev
from rsis.text import Line, named, next_step
from rsis.views.costs import cost_text, split_lines
from rsistore.campaign.planning.start import start
from rsistore.experiment.results import StartResult
from rsistore.queries.wording import joined


@define(StartResult, "rsis start", "rsis start --new", "rsis start --new HEAD")
@click.argument("rev", required=False, shell_complete=complete_rev)
@click.option(
    "--new", is_flag=True, help="Begin the next campaign, from `selected`. Only unseen tasks are sealed."
)
def command(app: App, rev: str | None, new: bool) -> None:
    """Pin the plan; HEAD becomes H0 and last_kept.

    From here on the tasks, splits, verifiers, model, sandbox and gate cannot change.
    REV names another baseline.
    """
    started = start(app.experiment(), new=new, rev=rev)
    for warning in started.warnings:
        app.terminal.warn(warning)
    app.show(started, view)


def view(started: StartResult) -> Iterator[Line]:
    yield [
        f"campaign {started.campaign} started · plan ",
        named(started.plan),
        " · H0 ",
        named(started.baseline),
    ]
    yield from split_lines(started.suites)
    if tasks := started.carried_over:
        yield "tasks: " + joined(
            f"{tasks.stayed:,} stay in their splits",
            f"{tasks.added:,} are new" if tasks.added else None,
            f"{tasks.spent:,} left the spent holdout" if tasks.spent else None,
            f"{tasks.moved:,} changed split" if tasks.moved else None,
            f"{tasks.removed:,} are gone" if tasks.removed else None,
        )
        yield "earlier commits and evidence stay on record; verdicts and the budget begin again"
    if any(counts.holdout for counts in started.suites.values()):
        yield f"set aside for the holdout: {cost_text(started.set_aside)}"
    yield next_step("edit the harness, then rsis commit and rsis judge; or rsis loop")
