from collections.abc import Iterator

import click

from rsis.app import App, define, runner_options
from rsis.completing import complete_rev
from rsis.text import Line, Piece, bold, dim, excerpt, named, table
from rsis.views.lifts import reward_cell
from rsistore.campaign.regrade import RegradeResult, regrade
from rsistore.queries.labels import AgreementChange
from rsistore.queries.wording import count, dollars, joined

_MOST_ROWS = 30
_FINDINGS = {"more": "it agrees more", "less": "it agrees less", "unclear": "that shows no difference"}


@define(RegradeResult, "rsis regrade", "rsis regrade H0 --json")
@click.argument("rev", default="HEAD", shell_complete=complete_rev)
@runner_options
def command(app: App, rev: str) -> None:
    """Grade a commit's stored outputs with the verifier as it is now.

    No harness runs. It works while the plan has changed, moves no ref, changes no verdict, and leaves out
    the holdout.
    """
    app.show(regrade(app.experiment(), rev), view)


def view(found: RegradeResult) -> Iterator[Line]:
    rows: list[list[Piece]] = [
        [
            excerpt(one.task, 40),
            _reward(one.before),
            _reward(one.after),
            excerpt(one.output, 28),
            excerpt(one.feedback, 44),
            named(one.receipt),
        ]
        for one in found.tasks[:_MOST_ROWS]
    ]
    if rows:
        yield from table(["task", ">before", ">after", "output", "feedback", "receipt"], rows)
        if more := len(found.tasks) - len(rows):
            yield [dim(f"and {more:,} more, which `--json` lists")]
        yield ""
    for name, suite in found.suites.items():
        means = " → ".join("none" if mean is None else f"{mean:.2f}" for mean in (suite.before, suite.after))
        changed = f"{suite.changed:,} of {count(suite.trials, 'trial')} changed"
        failed = f"the verifier failed on {suite.failed:,} more" if suite.failed else None
        where = f"on some tasks of {name}" if suite.partial else f"on {name}"
        yield [named(found.commit), " scores ", bold(means), " " + joined(where, changed, failed)]
    if found.labels:
        yield _agreement(found.labels)
    if found.skipped:
        yield [
            dim(f"left out: {count(found.skipped, 'trial')} whose task has changed or whose output is gone")
        ]
    yield [dim(joined("no harness ran, and no verdict changed", dollars(found.usd) if found.usd else None))]


def _reward(reward: float | None) -> Piece:
    return dim("none") if reward is None else reward_cell(reward)


def _agreement(change: AgreementChange) -> str:
    agreed = f"{change.before.agreed:,} → {change.after.agreed:,} of {count(change.after.graded, 'label')}"
    if change.finding == "unclear" and len(change.mended) != len(change.broken):
        return f"the verifier agrees with {agreed}: too few differ to tell"
    return f"the verifier agrees with {agreed}: {_FINDINGS[change.finding]}"
