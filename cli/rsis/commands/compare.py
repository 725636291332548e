import os
import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import click

from rsis.app import NOT_KEPT, App, check_option, close_failed_option, define, runner_options
from rsis.questions import no_worse_options
from rsis.text import Line, dim
from rsis.views.verdicts import judgement_lines, lost_lines
from rsistore.campaign.claims import claim_of
from rsistore.campaign.compare import DEFAULT_STORE, Comparison, compare_sources, with_split
from rsistore.campaign.harness_sources import harness_source
from rsistore.config.extensions import VERIFIERS
from rsistore.errors import BadInput, Stopped
from rsistore.experiment import assembly
from rsistore.queries.browsing.lost_tasks import LostExample, decided_tasks, lost_examples, with_commands_for
from rsistore.queries.wording import count, joined
from rsistore.records.settings import SPLITS
from rsistore.reports.summary import verdict_summary
from rsistore.store.scratch import scratch_folder


@define(
    Comparison,
    'rsis compare old new --run "python3 agent.py" --tasks tasks.csv',
    'rsis compare main . --run "python3 agent.py" --tasks tasks.csv --no-worse --check',
    "rsis compare main:bot HEAD:bot --run ./bot --tasks qa.jsonl --set harness.timeout=300",
)
@click.argument("incumbent", metavar="A")
@click.argument("candidate", metavar="B")
@click.option("--run", required=True, metavar="CMD", help="Reads a task's input, and prints its answer.")
@click.option(
    "--tasks",
    multiple=True,
    metavar="FILE",
    help="Rows with `input` and `target`. Or SPLIT=FILE, once for each split.",
)
@click.option(
    "--verifier",
    default="exact",
    metavar="NAME",
    help="answer, exact, contains, regex or number; or a command.",
)
@click.option(
    "--goal",
    type=click.Choice(["lower", "higher"], case_sensitive=False),
    help="Compare raw numbers, by default the last that CMD prints. It needs no --tasks.",
)
@click.option("--grader", metavar="PATH", help="The file or folder that a verifier's command needs.")
@click.option("--model", metavar="NAME", help="Serve this model to the harness, and meter it.")
@click.option("--all-tasks", is_flag=True, help="Compare on every task, and leave none sealed.")
@click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", help="Any key of rsis.toml.")
@click.option(
    "--store",
    default=DEFAULT_STORE,
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help=f"Keep the evidence below DIR, not {DEFAULT_STORE}.",
)
@no_worse_options
@click.option(
    "--summary",
    metavar="FILE",
    type=click.File("a", "utf-8", lazy=False),
    help="Add the verdict to FILE in Markdown, as for $GITHUB_STEP_SUMMARY.",
)
@check_option
@close_failed_option
@runner_options
def command(
    app: App,
    incumbent: str,
    candidate: str,
    run: str,
    tasks: tuple[str, ...],
    verifier: str,
    goal: str | None,
    grader: str | None,
    model: str | None,
    all_tasks: bool,
    settings: tuple[str, ...],
    store: Path,
    no_worse: bool,
    margin: float | None,
    summary: TextIO | None,
    check: bool,
    close_failed: bool,
) -> None:
    """Is B better than A? A verdict with no set-up.

    A and B are folders, Git revisions or REV:FOLDER. CMD runs in a fresh copy of each. Asked again, it
    gives the recorded verdict, or carries on where it was stopped.
    """
    claim = claim_of(no_worse, margin)
    suite = {"tasks": _task_files(tasks) or None, "verifier": _verifier(verifier, grader), "goal": goal}
    tables = {"harness": {"run": run}, "suites": {assembly.SUITE: suite}, "model": model and {"name": model}}
    for assignment in settings:
        tables = assembly.merged(tables, assembly.setting(assignment))
    if not (tasks or goal or settings):  # `--set` may give either
        raise BadInput("usage", "Missing option '--tasks'.", "or compare raw numbers, with `--goal lower`")
    config = with_split(assembly.checked(tables), all_tasks=all_tasks)
    caller = app.experiment(Path.cwd())
    with scratch_folder("rsis-compare-") as scratch, app.showing_partial(view):
        sources = [
            harness_source(name, caller.root, Path(scratch, arm), caller.environ)
            for arm, name in (("A", incumbent), ("B", candidate))
        ]
        try:
            compared = compare_sources(caller, config, sources, store, claim, close_failed=close_failed)
        except Stopped as stopped:
            if summary and isinstance(stopped.partial, Comparison):
                summary.write(verdict_summary(stopped.partial, incumbent, candidate))
            raise
        except BadInput as error:
            error.hint = re.sub("under the suite: columns = (.*)", _as_option, error.hint)
            raise
    if summary:
        summary.write(verdict_summary(compared, incumbent, candidate, _lost(app, compared)))
    app.show(with_commands_for(os.path.join(app.place or "", compared.store), compared), view)
    if check and compared.verdict != "keep":
        sys.exit(NOT_KEPT)


def _as_option(columns: re.Match[str]) -> str:
    return "with: " + shlex.join(["--set", f"suites.{assembly.SUITE}.columns={columns[1]}"])


def _lost(app: App, compared: Comparison) -> list[LostExample]:
    if not compared.decision:
        return []
    with app.experiment(Path(compared.store).resolve()).reading() as history:
        return lost_examples(history.store, decided_tasks(history, compared.decision))


def _task_files(given: tuple[str, ...]) -> str | dict[str, str]:
    parts = [one.partition("=") for one in given]
    by_split: dict[str, str] = {split: file for split, _, file in parts if split in SPLITS and file}
    return by_split if len(by_split) == len(given) else given[-1]


def _verifier(verifier: str, grader: str | None) -> str | dict[str, str]:
    is_builtin = verifier.lower() in VERIFIERS.built_in
    if (grader and is_builtin) or (" " in verifier and not grader):
        hint = 'as in `--verifier "python3 grade.py" --grader grade.py`'
        raise BadInput("usage", "a verifier's command and its `--grader` come together", hint)
    return {"path": grader, "run": verifier} if grader else verifier


def view(compared: Comparison) -> Iterator[Line]:
    yield from judgement_lines(compared)
    sealed = f"{compared.sealed_tasks:,} more stay sealed" if compared.sealed_tasks else None
    yield [dim("tasks:    "), joined(f"{count(compared.compared_tasks, 'task')} to draw from", sealed)]
    yield [dim("evidence: "), compared.store]
    yield from lost_lines(compared, indent="")
