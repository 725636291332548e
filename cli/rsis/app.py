"""How a function becomes a command, and the options that commands share."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from rsis.bundles import with_bundle_option
from rsis.context import App as App

NOT_KEPT = 6  # the exit code of `--check`


class CliCommand(click.Command):
    """`result` is the type of what `--json` prints, from which its schema is generated."""

    result: Any = None
    examples: Sequence[str] = ()

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, with_bundle_option(self, ctx, args))

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Examples"):
            for example in self.examples:
                formatter.write(f"{'':{formatter.current_indent}}{example}\n")


def define(
    result: Any, *examples: str, name: str | None = None
) -> Callable[[Callable[..., None]], CliCommand]:
    """Make a command of a function whose first argument is the App."""

    def decorate(function: Callable[..., None]) -> CliCommand:
        command = click.command(name, cls=CliCommand)(click.pass_obj(function))
        command.params += shared_options()
        command.result, command.examples = result, examples
        return command

    return decorate


def shared_options() -> list[click.Parameter]:
    """They may stand before or after the command's name."""

    def enter(ctx: click.Context, option: click.Parameter, place: str | None) -> None:
        if not place:
            return
        app = ctx.ensure_object(App)
        app.place = os.path.join(app.place or "", place)
        if os.path.isdir(place):
            os.chdir(place)
        else:
            app.bundle = Path(place).absolute()

    return [
        click.Option(
            ["-C", "started_in"],
            type=click.Path(exists=True),
            metavar="DIR",
            help="Run as if started in DIR. Given a bundle's file, read that.",
            callback=enter,
            is_eager=True,
            expose_value=False,
        ),
        click.Option(
            ["--jobs", "-j"],
            type=click.IntRange(1, 4096),
            metavar="N",
            help="Trials at once. By default one for each core, up to 8.",
            callback=_remember,
            expose_value=False,
        ),
        click.Option(
            ["--json"], is_flag=True, help="Print one JSON document.", callback=_remember, expose_value=False
        ),
    ]


def runner_options(function: Callable[..., None]) -> Callable[..., None]:
    """For the commands that run trials."""
    option = partial(click.option, callback=_remember, expose_value=False)
    kinds = click.Choice(["local", "ray"], case_sensitive=False)
    runner = option("--runner", type=kinds, help="Where trials run. By default local.")
    address = option("--ray-address", metavar="HOST:PORT", help="A cluster. By default Ray starts here.")
    return runner(address(function))


def _remember(ctx: click.Context, option: click.Parameter, value: object) -> None:
    if value:
        setattr(ctx.ensure_object(App), option.name or "", value)


check_option = click.option(
    "--check", is_flag=True, help=f"Exit {NOT_KEPT} if nothing is kept or gained. For CI."
)
close_failed_option = click.option(
    "--close-failed",
    is_flag=True,
    help="Count a trial that infrastructure fails twice more against the candidate. This is recorded.",
)
