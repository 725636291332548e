from collections.abc import Iterator

import click

from rsis.app import App, define
from rsis.text import Line, named, next_step, warnings
from rsistore.config.keys import CONFIG_FILE
from rsistore.errors import BadInput
from rsistore.experiment.handle import Experiment
from rsistore.queries.wording import count
from rsistore.reports.commands.show import content
from rsistore.store.objects import Absent
from rsistore.store.secrets import Secrets
from rsistore.upkeep.redact import Redaction, redact


@define(
    Redaction,
    'rsis redact H1:config.json -m "it holds a password"',
    'rsis redact --value-of OLD_API_KEY -m "a key leaked into trajectories"',
)
@click.argument("names", metavar="[BLOB | REV:PATH]...", nargs=-1)
@click.option(
    "--value-of", metavar="NAME", multiple=True, help="Every blob that holds this variable's value."
)
@click.option(
    "-m", "--reason", default="redacted by the user", help="Why. Whoever verifies the store reads it."
)
@click.option("--dry-run", is_flag=True, help="List the blobs, and remove nothing.")
def command(app: App, names: tuple[str, ...], value_of: tuple[str, ...], reason: str, dry_run: bool) -> None:
    """Remove leaked content for good, under a signed entry.

    Its id stays, so every verdict still verifies. Bundles, remotes and backups made earlier still hold it.
    """
    if not names and not value_of:
        raise click.UsageError("name what to redact: a blob's id, REV:PATH or --value-of NAME")
    experiment = app.stored()
    done = redact(
        experiment, list(_blobs(app, names)), _secrets(experiment, value_of), reason, dry_run=dry_run
    )
    app.show(done, view)


def _blobs(app: App, names: tuple[str, ...]) -> Iterator[str]:
    with app.history() as history:
        for name in names:
            try:
                yield content(history, name)[0]
            except Absent as absent:
                yield absent.blob


def _secrets(experiment: Experiment, names: tuple[str, ...]) -> Secrets:
    has_config = names and (experiment.root / CONFIG_FILE).exists()
    known = experiment.variables(experiment.config()) if has_config else experiment.environ
    for name in names:
        if not Secrets({name: known.get(name, "")}):
            hint = "give the name of a variable that holds it, in the environment or the env file"
            raise BadInput("usage", "a variable in --value-of is not set, or too short to be a secret", hint)
    return Secrets({name: known[name] for name in names})


def view(done: Redaction) -> Iterator[Line]:
    if done.entry:
        yield [f"removed {count(len(done.blobs), 'blob')} under entry ", named(done.entry)]
    else:
        yield f"would remove {count(len(done.blobs), 'blob')}" if done.blobs else "nothing to remove"
    for blob in done.blobs:
        yield ["  ", named(blob)]
    yield from warnings(done.warnings)
    if done.entry:
        yield next_step("revoke what leaked: copies made before now still hold it")
