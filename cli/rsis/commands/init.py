from collections.abc import Iterator
from pathlib import Path

import click
from msgspec import Struct

from rsis.app import App, define
from rsis.templates import AGENT_TEMPLATES, TEMPLATES, skill_files, template_files, write_missing
from rsis.templates.protocols import PROTOCOLS, protocol_files
from rsis.text import Line, fields, next_step
from rsistore.config.keys import CONFIG_FILE
from rsistore.errors import BadInput
from rsistore.queries.wording import paths_text
from rsistore.store.ignores import repository_of


class Initialised(Struct, frozen=True):
    """`kept` are the template's files that were there already."""

    folder: str
    template: str | None
    protocol: str | None
    agent: bool
    created: list[str]
    kept: list[str]


@define(
    Initialised,
    "rsis init",
    "rsis init --template claude-code",
    "rsis init --template prompt my-experiment",
    "rsis init --agent",
)
@click.argument("folder", default=".", metavar="[DIR]", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--template",
    type=click.Choice([*TEMPLATES, *AGENT_TEMPLATES], case_sensitive=False),
    help="classify (default) needs no model; prompt is a prompt; agent uses tools; terminal needs Docker."
    " claude-code, codex and command measure a coding agent on this repository.",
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
    if template in AGENT_TEMPLATES:
        _check_repository(folder, protocol)
        if not any((folder / name).exists() for name in (AGENT_TEMPLATES[template], "AGENTS.md")):
            files[AGENT_TEMPLATES[template]] = b""  # the baseline is then the agent with no instructions
    files = (protocol_files(files, protocol) if protocol else files) | (skill_files() if agent else {})
    created = write_missing(files, folder)
    kept = [name for name in files if name not in created]
    if protocol and CONFIG_FILE in kept:
        app.terminal.warn(f'{CONFIG_FILE} was kept: add `policy = "{protocol}"` to its [gate] yourself')
    if template in AGENT_TEMPLATES and CONFIG_FILE in kept:
        app.terminal.warn(f"{CONFIG_FILE} was kept, so it does not have the template's settings")
    app.show(Initialised(str(folder), template, protocol, agent, created, kept), view)


def _check_repository(folder: Path, protocol: str | None) -> None:
    if not (folder / ".git").exists():
        top = repository_of(folder.resolve())
        hint = f"run it in {top}" if top else "run it in a clone, whose history supplies the tasks"
        raise BadInput("file", f"{folder.resolve()} is not the top folder of a Git repository", hint)
    if protocol:
        hint = f'leave it out, and add `policy = "{protocol}"` to [gate]'
        raise BadInput("usage", "`--protocol` cannot set up this template", hint)


def view(done: Initialised) -> Iterator[Line]:
    yield from fields(("created", paths_text(done.created, 6)), ("kept", paths_text(done.kept, 6)))
    enter = "" if done.folder == "." else f"in {done.folder}, "
    if done.agent:
        yield next_step(f'{enter}tell your coding agent: "use the rsis skill to improve this agent"')
    elif done.template in AGENT_TEMPLATES:
        first = "start your agent in agent.sh, " if done.template == "command" else ""
        yield next_step(f"{enter}{first}check the model in {CONFIG_FILE}, put its key in .env, and type")
        yield '  rsis mine --test "pytest -q {tests}" --max 60 --by-date   # with your own test command'
        yield "  rsis commit -m baseline && rsis doctor"
        yield "  rsis plan --pilot 3                                       # measures what it will cost"
        yield "  rsis start"
    else:
        yield next_step(f'{enter}rsis commit -m "baseline", then rsis run to try it and rsis plan')
