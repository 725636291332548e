"""What every command is given: the shared options, the experiment, and a way to show its result."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
from msgspec import Struct, field

from rsis.bundles import with_bundle_option
from rsis.demos.home import DEMO_HOME, is_own_demo
from rsis.terminal import Terminal, page_lines, print_json, print_lines
from rsis.text import Line
from rsistore.api.home import user_home
from rsistore.config.keys import CONFIG_FILE
from rsistore.config.loader import find_root
from rsistore.errors import BadInput, RsisError
from rsistore.experiment.handle import STORE_FOLDER, Experiment
from rsistore.ledger.reader import History

if TYPE_CHECKING:
    from rsistore.trials.base import Runner, TrialContext

T = TypeVar("T")
Renderer = Callable[[T], Iterable[Line]]

NOT_KEPT = 6  # the exit code of `--check`
_DEFAULT_JOBS = min(os.cpu_count() or 1, 8)


class App(Struct):
    json: bool = False
    jobs: int | None = None
    bundle: Path | None = None
    runner: str | None = None
    ray_address: str | None = None
    terminal: Terminal = field(default_factory=Terminal)

    @property
    def home(self) -> Path:
        return user_home(os.environ)

    def experiment(self, root: Path | None = None) -> Experiment:
        """The experiment at `root`, or else the one around the current folder."""
        if self.bundle and not root:
            from rsistore.exchange.sync.bundles import Bundle

            return Bundle(self.bundle, self.home, os.environ, observer=self.terminal)
        root = root or find_root(Path.cwd())
        home = root / DEMO_HOME if is_own_demo(root) else self.home
        return Experiment(root, home, os.environ, self.jobs or _DEFAULT_JOBS, self.terminal, self._runner())

    def _runner(self) -> "Callable[[TrialContext, int], Runner] | None":
        if self.runner != "ray":
            if self.ray_address:
                raise BadInput("usage", "--ray-address is for the Ray runner", "add `--runner ray`")
            return None
        from rsistore.trials.cluster.runner import RayRunner

        return partial(RayRunner, self.ray_address or os.environ.get("RAY_ADDRESS"))

    def stored(self) -> Experiment:
        """For commands that only read the store, which need no rsis.toml beside it."""
        if self.bundle:
            return self.experiment()
        for folder in (Path.cwd(), *Path.cwd().parents):
            if (folder / STORE_FOLDER).is_dir() or (folder / CONFIG_FILE).is_file():
                return self.experiment(folder)
        return self.experiment()

    def warn_if_in_harness(self, output: Path) -> None:
        """Snapshots know an output by its ending and its first bytes, so another ending slips through."""
        with suppress(RsisError):  # a bundle has no work folder
            experiment, path = self.stored(), output.resolve()
            config = experiment.config()
            if path.is_relative_to(experiment.path(config.harness.path)) and any(
                found.path == path for found in experiment.harness_files(config).values()
            ):
                self.terminal.warn(
                    f"{output} is in the harness folder: move it, or the next commit takes it in"
                )

    @contextmanager
    def history(self) -> Iterator[History]:
        with self.stored().reading() as history:
            yield history

    def show(self, result: T, view: Renderer[T], *, paged: bool = False) -> None:
        self.terminal.close()
        if self.json:
            print_json(result)
        else:
            (page_lines if paged else print_lines)(view(result))

    @contextmanager
    def showing_partial(self, view: Renderer[Any]) -> Iterator[None]:
        """Print what a stopped command had to show. With --json it becomes part of the error's document."""
        try:
            yield
        except RsisError as error:
            if error.partial is not None and not self.json:
                self.show(error.partial, view)
            raise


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
        if place and os.path.isdir(place):
            os.chdir(place)
        elif place:
            ctx.ensure_object(App).bundle = Path(place).absolute()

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


check_option = click.option("--check", is_flag=True, help=f"Exit {NOT_KEPT} unless there is a gain. For CI.")
close_failed_option = click.option(
    "--close-failed",
    is_flag=True,
    help="Count a trial that infrastructure fails twice more against the candidate. This is recorded.",
)
