import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click
import msgspec

from rsis.app import App, define
from rsis.completing import complete_rev
from rsis.text import Line, next_step
from rsistore.config.keys import CONFIG_FILE
from rsistore.errors import BadInput
from rsistore.exchange.exporters import sheets
from rsistore.exchange.exporters.tables import TABLES, records
from rsistore.queries.timeline import timeline_of
from rsistore.queries.wording import count

_FORMATS = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_APPLIES_TO = {
    "format": [*TABLES],
    "campaign": [*TABLES, "mlflow"],
    "rev": ["git"],
    "branch": ["git"],
    "experiment": ["mlflow"],
}


class Exported(msgspec.Struct, frozen=True):
    """`count` is of rows, commits or rounds. `rows` holds a table that was given no file."""

    what: str
    to: str | None
    count: int
    branch: str | None = None
    run: str | None = None
    rows: list[Any] | None = None


@define(
    Exported,
    "rsis export trials -o trials.csv",
    "rsis export rounds --format jsonl",
    "rsis export git --branch better-prompt",
    "rsis export mlflow --to sqlite:///mlflow.db",
)
@click.argument("what", type=click.Choice([*TABLES, "git", "mlflow"], case_sensitive=False))
@click.option(
    "-o",
    "--output",
    "--to",
    "to",
    metavar="PLACE",
    help="A table's file, a Git repository, or MLflow's address.",
)
@click.option(
    "--format",
    type=click.Choice(["csv", "jsonl"], case_sensitive=False),
    help="Of a table. By default the file's ending says, and standard output gets CSV.",
)
@click.option("--campaign", type=click.IntRange(1), metavar="N", help="Only this campaign.")
@click.option(
    "--rev",
    metavar="REV",
    shell_complete=complete_rev,
    help="For git: the branch's tip.  [default: selected]",
)
@click.option("--branch", metavar="NAME", help="For git: the branch.  [default: rsis]")
@click.option("--experiment", metavar="NAME", help="For mlflow.  [default: the folder's name]")
def command(app: App, /, what: str, to: str | None, **options: Any) -> None:
    """Write tables as CSV or JSONL, a Git branch, or an MLflow run.

    A table holds every campaign, and MLflow gets the latest. Nothing of the sealed tasks is written before
    the holdout has ended.
    """
    for name, value in options.items():
        if value is not None and what not in _APPLIES_TO[name]:
            raise BadInput("usage", f"--{name} has no use with `export {what}`", "see `rsis export --help`")
    if what == "git":
        app.show(_branch(app, to, options["rev"], options["branch"] or "rsis"), view)
    elif what == "mlflow":
        app.show(_run(app, to, options["campaign"], options["experiment"]), view)
    else:
        done = _table(app, what, None if to == "-" else to, options["format"], options["campaign"])
        if done.to:
            app.warn_if_in_harness(Path(done.to))
        app.show(done, view)


def _table(app: App, table: str, to: str | None, form: str | None, campaign: int | None) -> Exported:
    if not (form := form or (_FORMATS.get(Path(to).suffix.lower()) if to else "csv")):
        raise BadInput("usage", f"{to} does not name a format", "end it in .csv or .jsonl, or give --format")
    with app.history() as history:
        rows = records(history, table, campaign)
        if app.json and not to:
            listed = list(rows)
            return Exported(table, None, len(listed), rows=listed)
        with sheets.replacing(Path(to)) if to else nullcontext(sys.stdout) as out:
            if form == "jsonl":
                return Exported(table, to, sheets.write_jsonl(rows, out))
            return Exported(table, to, sheets.write_csv(TABLES[table][0].__struct_fields__, rows, out))


def _branch(app: App, to: str | None, rev: str | None, branch: str) -> Exported:
    from rsistore.exchange.exporters.git_branch import export_branch, repository_around

    experiment = app.stored()
    has_config = (experiment.root / CONFIG_FILE).is_file()
    harness = experiment.path(experiment.config().harness.path) if has_config else None
    with experiment.reading() as history:
        repository = Path(to) if to else repository_around(experiment.root)
        rev = rev or ("selected" if history.state.summary.campaign else "HEAD")
        return Exported(
            "git", str(repository), export_branch(history, rev, repository, branch, harness), branch
        )


def _run(app: App, to: str | None, campaign: int | None, name: str | None) -> Exported:
    from rsistore.exchange.exporters.mlflow_runs import export_run

    if not (uri := to or os.environ.get("MLFLOW_TRACKING_URI")):
        hint = "give `--to sqlite:///mlflow.db` or a server's address, or set MLFLOW_TRACKING_URI"
        raise BadInput("usage", "no MLflow is named", hint)
    # MLflow's client would report its use to its makers, log its set-up, and retry an address for minutes.
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
    experiment = app.stored()
    with experiment.reading() as history:
        timeline = timeline_of(history, campaign)
        run = export_run(history, timeline, uri, name or experiment.root.name)
    return Exported("mlflow", None, len(timeline.rounds), run=run)  # an address may hold a password


def view(done: Exported) -> Iterator[Line]:
    if done.run:
        yield f"MLflow run {done.run} holds the campaign, with {count(done.count, 'round')}"
    elif done.branch and done.to:
        yield f"wrote {count(done.count, 'commit')} to the branch {done.branch} of {done.to}"
        yield next_step(f"git -C {shlex.quote(done.to)} log --patch {shlex.quote(done.branch)} --")
    elif done.to:
        yield f"wrote {count(done.count, 'row')} to {done.to}"
