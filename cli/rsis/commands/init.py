from collections.abc import Iterator
from pathlib import Path

import click
from msgspec import Struct

from rsis.app import App, define
from rsis.signers import keys_in, signers_option
from rsis.templates import AGENT_TEMPLATES, TEMPLATES, skill_files, template_files, write_missing
from rsis.templates.protocols import PROTOCOLS, protocol_files
from rsis.text import Line, fields, next_step
from rsis.views.recreated import recreated_fields, recreated_lines
from rsistore.config.keys import CONFIG_FILE
from rsistore.errors import BadInput
from rsistore.exchange.rerun.recreating import Recreated, recreate
from rsistore.exchange.sync.bundles import Bundle
from rsistore.experiment.handle import STORE_FOLDER
from rsistore.ledger.places import MARKER
from rsistore.queries.wording import paths_text
from rsistore.store.ignores import repository_of
from rsistore.workspaces.git import start_git


class Initialised(Struct, frozen=True):
    """`kept` are the template's files that were there already. `source` is what `--from` gave."""

    folder: str
    template: str | None
    protocol: str | None
    agent: bool
    created: list[str]
    kept: list[str]
    source: Recreated | None = None


@define(
    Initialised,
    "rsis init",
    "rsis init --template claude-code",
    "rsis init --template prompt my-experiment",
    "rsis init --agent",
    "rsis init again --from campaign.bundle",
)
@click.argument("folder", default=".", metavar="[DIR]", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--template",
    type=click.Choice([*TEMPLATES, *AGENT_TEMPLATES], case_sensitive=False),
    help="classify (default) needs no model; prompt is a prompt; agent uses tools;"
    " conversation has a simulated user; terminal needs Docker."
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
@click.option(
    "--from",
    "evidence",
    type=click.Path(exists=True, path_type=Path),
    metavar="BUNDLE",
    help="Write the experiment of a bundle or a clone, to run it again. DIR must be new or empty.",
)
@click.option("--campaign", type=click.IntRange(1), metavar="N", help="With --from. By default the latest.")
@signers_option
def command(
    app: App,
    folder: Path,
    template: str | None,
    protocol: str | None,
    agent: bool,
    evidence: Path | None,
    campaign: int | None,
    signers: Path | None,
) -> None:
    """Write rsis.toml, a harness and tasks to start from.

    Files that already exist are kept. With --from it verifies the bundle, runs none of its code, and lists
    what it cannot give.
    """
    if evidence:
        if template or protocol or agent:
            raise BadInput("usage", "`--from` takes everything from the bundle", "leave out the other choice")
        _recreate(app, folder, evidence, campaign, signers)
        return
    if campaign or signers:
        raise BadInput("usage", "`--campaign` and `--signers` are for `--from`", "name the bundle with it")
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
    if template in AGENT_TEMPLATES and not _git_ignores(folder, ".env"):
        app.terminal.warn("Git does not ignore .env here: add it to .gitignore before you put a key in it")
    app.show(Initialised(str(folder), template, protocol, agent, created, kept), view)


def _recreate(app: App, folder: Path, evidence: Path, campaign: int | None, signers: Path | None) -> None:
    path, new = evidence.absolute(), app.experiment(folder.absolute())
    if (path / MARKER).exists():
        raise BadInput("remote", f"{evidence} is a remote", "`rsis clone` it, and give the clone to `--from`")
    if path.is_dir() and not (path / STORE_FOLDER).is_dir():
        raise BadInput("file", f"{evidence} holds no store", "give a bundle's file, or the folder of a clone")
    source = app.experiment(path) if path.is_dir() else Bundle(path, new.home, new.environ)
    done = recreate(source, new, campaign, keys_in(signers) if signers else None)
    created = sorted(one.name for one in folder.iterdir())
    app.show(Initialised(str(folder), None, None, False, created, [], done), view)


def _check_repository(folder: Path, protocol: str | None) -> None:
    if not (folder / ".git").exists():
        top = repository_of(folder.resolve())
        hint = f"run it in {top}" if top else "run it in a clone, whose history supplies the tasks"
        raise BadInput("file", f"{folder.resolve()} is not the top folder of a Git repository", hint)
    if protocol:
        hint = f'leave it out, and add `policy = "{protocol}"` to [gate]'
        raise BadInput("usage", "`--protocol` cannot set up this template", hint)


def _git_ignores(folder: Path, name: str) -> bool:
    asked = start_git(folder, "check-ignore", "-q", name)
    asked.communicate()
    return asked.returncode == 0


def view(done: Initialised) -> Iterator[Line]:
    written = ("created", paths_text(done.created, 6)), ("kept", paths_text(done.kept, 6))
    yield from fields(*written, *(recreated_fields(done.source) if done.source else ()))
    enter = "" if done.folder == "." else f"in {done.folder}, "
    if done.source:
        yield from recreated_lines(done.source, enter)
    elif done.agent:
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
