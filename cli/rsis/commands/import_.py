import os
from pathlib import Path

import click

from rsis.app import App, define, shared_options
from rsis.views.imports import comparison_lines, job_lines, taken_in_lines, trial_lines
from rsistore.config.conversion import convert_table
from rsistore.config.extensions import IMPORTERS
from rsistore.config.tables import Use
from rsistore.config.text import folded
from rsistore.errors import BadInput
from rsistore.exchange.importers.importing import import_jobs
from rsistore.experiment import assembly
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
    _take_in(app, Use("harbor"), folder)


def _take_in(app: App, importer: Use, path: Path) -> None:
    experiment = _nearest(app)
    app.terminal.activity("importing")
    done = import_jobs(importer, path, experiment.folder, experiment.home, experiment.environ)
    app.show(taken_in(done, os.path.relpath(experiment.folder)), taken_in_lines)


def _importer_command(name: str, text: str, *examples: str) -> click.Command:
    @define(JobsTakenIn, *(f"rsis import {name} {example}" for example in examples), name=name)
    @click.argument("path", type=click.Path(readable=False, path_type=Path))
    @click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", help="A setting of the importer.")
    def run(app: App, path: Path, settings: tuple[str, ...]) -> None:
        given = {key: value for assignment in settings for key, value in assembly.setting(assignment).items()}
        _take_in(app, convert_table(given | {"use": name}, Use, "", "--set"), path)

    run.help = text
    return run


inspect = _importer_command(
    "inspect",
    "Take in the scores of an Inspect AI log, or of each in a folder.\n\n"
    "A log is a job. Its main score counts, unless the setting `scorer` names another.",
    "logs",
    "logs/baseline.eval --set scorer=match",
)
table = _importer_command(
    "table",
    "Take in a table with the columns task and score, and perhaps job.\n\n"
    "It may have any format of a task file. The settings `task`, `score` and `job` name other columns, and"
    " `out_of` is the best score, if that is not 1.",
    "scores.csv",
    "scores.xlsx --set task=id --set out_of=100",
)


class _ImportGroup(click.Group):
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self.commands:
            return self.commands[cmd_name]
        IMPORTERS.pin(folded(cmd_name), {})  # which names an importer that is missing
        return _importer_command(
            cmd_name, "Take in the jobs at PATH, with an installed package's importer.", "results"
        )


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

    A job goes by its name, or by the first characters of its id.
    """
    with _with_store(app).reading() as history:
        comparison = compared(history, baseline, candidate)
    app.show(comparison, comparison_lines)


command = _ImportGroup(
    "import",
    [harbor, inspect, table, list_, compare],
    params=shared_options(),
    help="Bring in jobs that another tool ran, list them and compare two."
    " `rsis import NAME PATH` uses an installed package's importer. Jobs inform, and never move a ref.",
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
