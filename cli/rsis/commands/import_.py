import os
from pathlib import Path

import click

from rsis.app import App, define, shared_options
from rsis.views.imports import comparison_lines, job_lines, taken_in_lines, trial_lines
from rsistore.errors import BadInput
from rsistore.exchange.importers.harbor import import_harbor
from rsistore.experiment.handle import Experiment
from rsistore.reports.commands.imports import (
    ImportedJobs,
    JobsCompared,
    JobsTakenIn,
    compared,
    imported_jobs,
    taken_in,
)


@define(JobsTakenIn, "rsis import harbor jobs", "rsis import harbor jobs/baseline --json", name="harbor")
@click.argument("folder", metavar="DIR", type=click.Path(readable=False, path_type=Path))
def harbor(app: App, folder: Path) -> None:
    """Take in the jobs and trials at any depth below DIR.

    Their files are kept, with secrets masked. Importing again adds only what is new. Outside an experiment,
    the store is made in the current folder.
    """
    experiment = _nearest(app)
    app.terminal.activity("importing")
    done = import_harbor(folder, experiment.folder, experiment.home, experiment.environ)
    app.show(taken_in(done, os.path.relpath(experiment.folder)), taken_in_lines)


@define(ImportedJobs, "rsis import list", "rsis import list baseline", name="list")
@click.argument("job", required=False)
def list_(app: App, job: str | None) -> None:
    """List the imported jobs, or one job's trials."""
    with _with_store(app).reading() as history:
        listing = imported_jobs(history, job)
    app.show(listing, trial_lines if job else job_lines, paged=True)


@define(JobsCompared, "rsis import compare baseline new-prompt", name="compare")
@click.argument("baseline")
@click.argument("candidate")
def compare(app: App, baseline: str, candidate: str) -> None:
    """Compare two imported jobs task by task, with an interval.

    A job goes by its folder's name, or by the first characters of its id.
    """
    with _with_store(app).reading() as history:
        comparison = compared(history, baseline, candidate)
    app.show(comparison, comparison_lines)


command = click.Group(
    "import",
    [harbor, list_, compare],
    params=shared_options(),
    help="Bring in Harbor's jobs, list them and compare two. They inform, and never move a ref.",
)


def _nearest(app: App) -> Experiment:
    try:
        return app.stored()
    except BadInput:
        return app.experiment(Path.cwd())


def _with_store(app: App) -> Experiment:
    if not (experiment := _nearest(app)).folder.is_dir():
        raise BadInput("empty", "no job has been imported here", "run `rsis import harbor DIR`")
    return experiment
