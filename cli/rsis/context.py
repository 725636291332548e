"""What every command is given: the shared options, the experiment, and a way to show its result."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Struct, field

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

_DEFAULT_JOBS = min(os.cpu_count() or 1, 8)


class App(Struct):
    json: bool = False
    jobs: int | None = None
    bundle: Path | None = None
    place: str | None = None  # where `-C` leads, from the user's shell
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
