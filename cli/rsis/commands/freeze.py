from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from rsis.app import App, define, runner_options
from rsis.places import stored_at
from rsis.text import Line, fields, named, next_step
from rsis.views.costs import cost_text
from rsistore.campaign.holdout.declaring import WantedAnalyses
from rsistore.campaign.holdout.freeze import freeze
from rsistore.errors import BadInput
from rsistore.experiment.results import FreezeResult
from rsistore.queries.status import APPROVAL_STEP, awaits_approval
from rsistore.queries.wording import count

_PLACE = click.Path(exists=True, path_type=Path)


@define(
    FreezeResult,
    "rsis freeze",
    "rsis freeze --checkpoints --control",
    "rsis freeze --module 'Guidance=prompts/' --module 'Action=tools/,*.sh'",
    "rsis freeze --with ../sql ../shell",
)
@click.option(
    "--checkpoints/--no-checkpoints",
    default=None,
    help="Run every harness that was kept. The default under three-repeat and self-judged.",
)
@click.option(
    "--finalists/--no-finalists",
    default=None,
    help="Run the Pareto frontier and each suite's winner. The default under frontier.",
)
@click.option("--attribution", is_flag=True, help="Run the candidate with each module put back to H0.")
@click.option(
    "--module",
    "modules",
    multiple=True,
    metavar="NAME=PATTERN,…",
    help="A module's files, for --attribution, which it implies. By default each top file or folder is one.",
)
@click.option(
    "--with",
    "sources",
    multiple=True,
    type=_PLACE,
    metavar="DIR…",
    help="Run the frozen candidates of these experiments or bundles, for a transfer matrix.",
)
@click.argument("more_sources", nargs=-1, type=_PLACE, metavar="")
@click.option("--control", is_flag=True, help="Give H0 as many more trials as the search took.")
@click.option(
    "--experience",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write the search's record as JSON. It holds nothing from the holdout.",
)
@runner_options
def command(
    app: App,
    checkpoints: bool | None,
    finalists: bool | None,
    attribution: bool,
    modules: Sequence[str],
    sources: Sequence[Path],
    more_sources: Sequence[Path],
    control: bool,
    experience: Path | None,
) -> None:
    """End the search: last_kept becomes frozen_candidate.

    Nothing more is judged in this campaign. The options declare analyses, which run inside the one
    holdout attempt and never change what is selected. Until the holdout opens, freezing again with
    other options replaces them.
    """
    if more_sources and not sources:
        hint = f"to run its candidate here, write `--with {more_sources[0]}`"
        raise BadInput("usage", f"unexpected argument {more_sources[0]}", hint)
    others = [stored_at(app, path) for path in (*sources, *more_sources)]
    wanted = WantedAnalyses(checkpoints, finalists, attribution, _patterns(modules), tuple(others), control)
    experiment = app.experiment()
    frozen = freeze(experiment, None if wanted == WantedAnalyses() else wanted)
    if experience:
        from rsistore.reports.commands.experience import write_experience

        write_experience(experiment, experience)
    with experiment.reading() as history:
        unapproved = awaits_approval(history)
    app.show(frozen, lambda shown: view(shown, unapproved=unapproved))


def view(frozen: FreezeResult, *, unapproved: bool = False) -> Iterator[Line]:
    yield ["frozen_candidate ", named(frozen.frozen_candidate), " · H0 ", named(frozen.baseline)]
    yield from fields(*frozen.analyses.items())
    trials = cost_text(frozen.cost) if frozen.cost else count(frozen.trials, "trial")
    yield next_step(
        f"{APPROVAL_STEP} (the holdout takes {trials})" if unapproved else f"rsis holdout --once ({trials})"
    )


def _patterns(modules: Sequence[str]) -> dict[str, list[str]]:
    patterns: dict[str, list[str]] = defaultdict(list)
    for module in modules:
        name, _, listed = (part.strip() for part in module.partition("="))
        own = [pattern.strip().removeprefix("./") for pattern in listed.split(",") if pattern.strip()]
        if not (name and own):
            raise BadInput("usage", f"--module {module!r} is not NAME=PATTERN", "such as `Guidance=prompts/`")
        patterns[name] += own
    return dict(patterns)
