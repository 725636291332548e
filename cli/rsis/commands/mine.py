import os
from collections.abc import Iterator
from pathlib import Path

import click

from rsis.app import App, define
from rsis.text import Line, dim, warnings
from rsistore.config.keys import HarnessConfig
from rsistore.config.variables import known_variables
from rsistore.errors import BadInput
from rsistore.mining.miner import Mined, MiningRequest, mine
from rsistore.queries.wording import count
from rsistore.records.plans import Task
from rsistore.workspaces.protected import DEFAULT_SECONDS, RowTests

_WORDING = {
    "no_parent": "no parent",
    "merge": "a merge",
    "no_test_change": "no test changed",
    "no_source_change": "no source changed",
    "no_message": "no message",
    "too_large": "too large",
    "missing_files": "a submodule or LFS file is missing",
    "setup_fails": "the setup command fails",
    "fails_with_change": "the tests fail with the change",
    "passes_without_change": "the tests pass without the change",
    "flaky": "the tests are flaky",
    "timeout": "the tests ran out of time",
    "vague": "the input is only a few words",
    "unstated_names": "the tests use new names that the input does not give",
    "quotes_solution": "the input quotes the change",
    "changes_configuration": "the commit changed a build or test configuration file",
}


@define(
    Mined,
    'rsis mine --test "python3 -m pytest -q {tests}" --max 60',
    'rsis mine ../shop --setup "npm ci" --test "npx jest {tests}" --by-date -o shop.jsonl',
)
@click.argument("repo", default=".", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--test", required=True, metavar="CMD", help="Runs the tests. {tests} is those a commit changed."
)
@click.option("--setup", default="", metavar="CMD", help="Installs what they need. Cached by the lock files.")
@click.option("--max", "most", type=click.IntRange(1), metavar="N", help="Stop at the newest N tasks.")
@click.option(
    "--timeout",
    default=DEFAULT_SECONDS,
    type=click.IntRange(1, 10**6),
    metavar="SECONDS",
    help=f"For one run of the tests. By default {DEFAULT_SECONDS}.",
)
@click.option("--protect", multiple=True, metavar="PATTERN", help="More test files, as in .gitignore.")
@click.option("--model", metavar="NAME", help="Have this model write each input from the change.")
@click.option("--by-date", is_flag=True, help="Train on the oldest tasks, and seal the newest.")
@click.option(
    "-o",
    "--output",
    default="tasks.jsonl",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="By default tasks.jsonl.",
)
def command(
    app: App,
    repo: Path,
    test: str,
    setup: str,
    most: int | None,
    timeout: int,
    protect: tuple[str, ...],
    model: str | None,
    by_date: bool,
    output: Path,
) -> None:
    """Make tasks from a repository's history.

    A commit becomes a task if it changes both source and tests, and the tests fail without its source change
    and pass with it, twice. They run on this machine, unconfined, in copies. Run again, it carries on where
    it was stopped, and adds to the rows that it wrote before.
    """
    if not test.strip():
        raise BadInput("usage", "`--test` is empty", 'give a command, as in `--test "pytest -q {tests}"`')

    def show_progress(seen: int, commits: int, tasks: int) -> None:
        app.terminal.show_bar(
            "mining", seen, commits, f"{seen:,} of {commits:,} commits · {count(tasks, 'task')}"
        )

    row = {"test": test, "setup": setup, "protect": protect, "timeout": timeout}
    tests, caller = RowTests.of(Task("options", "", metadata=row)), app.experiment(Path.cwd())
    cache, keys = app.home / "mining", _variables(app) if model else None
    request = MiningRequest(
        repo.resolve(), tests, output, cache, os.environ, most, model, by_date, caller.jobs, keys
    )
    app.show(mine(request, show_progress), view)


def _variables(app: App) -> dict[str, str]:
    """With those of the experiment's env file, or of ./.env where there is no experiment yet."""
    try:
        experiment = app.experiment()
    except BadInput:
        return known_variables(Path.cwd(), HarnessConfig("true"), os.environ)
    return experiment.variables(experiment.config())


def view(mined: Mined) -> Iterator[Line]:
    yield f"{count(mined.tasks, 'task')} in {mined.file}" if mined.tasks else "no commit makes a task"
    for title, counts in (("skipped", mined.skipped), ("flagged", mined.flagged)):
        for number, (reason, times) in enumerate(counts.items()):
            yield [dim(f"{'' if number else title:8}"), f"{times:>5,}  {_WORDING.get(reason, reason)}"]
    yield from warnings(mined.warnings)
    if mined.tasks:
        keys = f'`tasks = "{mined.file}"`, `verifier = "tests"` and `columns = {{ group = "group" }}`'
        yield [dim("next: "), f"read them; a suite in rsis.toml needs {keys}, as the agents' templates have"]
