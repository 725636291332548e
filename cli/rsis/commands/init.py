from collections.abc import Iterator
from pathlib import Path

import click
from msgspec import Struct

from rsis.app import App, define
from rsis.templates import TEMPLATES, skill_files, template_files, write_missing
from rsis.templates.protocols import PROTOCOLS, protocol_files
from rsis.text import Line, fields, next_step
from rsistore.config.keys import CONFIG_FILE
from rsistore.queries.wording import paths_text


class Initialised(Struct, frozen=True):
    """`kept` are the template's files that were there already."""

    folder: str
    template: str | None
    protocol: str | None
    agent: bool
    created: list[str]
    kept: list[str]


@define(Initialised, "rsis init", "rsis init --template prompt my-experiment", "rsis init --agent")
@click.argument("folder", default=".", metavar="[DIR]", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--template",
    type=click.Choice(list(TEMPLATES), case_sensitive=False),
    help="classify (default) needs no model; prompt is a prompt; agent uses tools; terminal needs Docker.",
)
@click.option(
    "--protocol",
    type=click.Choice(list(PROTOCOLS), case_sensitive=False),
    help="Follow a published protocol.",
)
@click.option(
    "--agent", is_flag=True, help="Write only a skill, with which a coding agent sets up and runs the rest."
)
def command(app: App, folder: Path, template: str | None, protocol: str | None, agent: bool) -> None:
    """Write rsis.toml, a harness and tasks to start from.

    Files that already exist are kept.
    """
    template = template or (None if agent and not protocol else "classify")
    files = template_files(template) if template else {}
    files = (protocol_files(files, protocol) if protocol else files) | (skill_files() if agent else {})
    created = write_missing(files, folder)
    kept = [name for name in files if name not in created]
    if protocol and CONFIG_FILE in kept:
        app.terminal.warn(f'{CONFIG_FILE} was kept: add `policy = "{protocol}"` to its [gate] yourself')
    app.show(Initialised(str(folder), template, protocol, agent, created, kept), view)


def view(done: Initialised) -> Iterator[Line]:
    yield from fields(("created", paths_text(done.created, 6)), ("kept", paths_text(done.kept, 6)))
    enter = "" if done.folder == "." else f"in {done.folder}, "
    if done.agent:
        yield next_step(f'{enter}tell your coding agent: "use the rsis skill to improve this agent"')
    else:
        yield next_step(f'{enter}rsis commit -m "baseline", then rsis run to try it and rsis plan')
