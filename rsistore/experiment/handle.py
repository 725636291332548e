"""Where an experiment's parts are, and how this process is to run it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, field

from rsistore.config.keys import CONFIG_FILE, Config, ModelConfig
from rsistore.errors import BadInput
from rsistore.ledger.reader import History, reading
from rsistore.records.settings import EDITS_FOLDER

if TYPE_CHECKING:
    from rsistore.experiment.results import Round
    from rsistore.ledger.writer import Ledger
    from rsistore.store.folders import Found
    from rsistore.store.secrets import Secrets
    from rsistore.trials.base import Executor, Runner, TrialContext

STORE_FOLDER = ".rsis"

# A key that the harness is not given is looked for only if it is too long to be a placeholder.
_SHORTEST_UNPASSED_KEY = 12


class Progress(Struct, frozen=True):
    """How far a question has come. It holds no score."""

    stage: str
    done: int
    most: int
    usd: float | None


class Observer:
    """Told of work as it goes. This one ignores it all."""

    def warn(self, message: str) -> None: ...
    def progress(self, progress: Progress | None) -> None:
        """None means that no trial is running any more."""

    def activity(self, doing: str) -> None: ...
    def round_ended(self, ended: "Round", total: int) -> None: ...


class Experiment(Struct):
    """A folder with an rsis.toml and its store. `home` holds the user's key and witness."""

    root: Path
    home: Path
    environ: Mapping[str, str]
    jobs: int = 1
    observer: Observer = field(default_factory=Observer)
    runner: Callable[["TrialContext", int], "Runner"] | None = None  # by default, threads on this machine
    executor: Callable[["TrialContext"], "Executor"] | None = None  # for a plan that names Python functions
    saves_for_holdout: bool = True  # whether a search leaves the holdout's share of the budget alone

    @property
    def folder(self) -> Path:
        return self.root / STORE_FOLDER

    def reading(self) -> AbstractContextManager[History]:
        return reading(self.folder)

    def writing(self, *, lengthy: bool = False, create: bool = False) -> AbstractContextManager["Ledger"]:
        from rsistore.ledger.writer import writing

        return writing(self.folder, self.home, lengthy=lengthy, create=create)

    def config(self) -> Config:
        """rsis.toml as it is now."""
        from rsistore.config.loader import load_config

        return load_config(self.root)

    def path(self, written: str) -> Path:
        """A path from rsis.toml."""
        return (self.root / written).resolve()

    def task_files(self, config: Config) -> list[Path]:
        return [self.path(file) for suite in config.suites.values() for file in suite.files]

    def private_paths(self, config: Config) -> list[Path]:
        """What no snapshot takes in, and no confined command may read."""
        programs = [self.path(path) for suite in config.suites.values() for path in suite.program_paths]
        own = [self.path(CONFIG_FILE), self.path(config.harness.env_file), self.home.resolve()]
        return [*own, *self.task_files(config), *programs]

    def harness_files(self, config: Config, history: History | None = None) -> dict[str, "Found"]:
        """The work folder's files that a commit would take in."""
        from rsistore.experiment.harness_files import find_harness, harness_selection

        folder, omit = self.path(config.harness.path), self.private_paths(config)
        if not folder.is_dir():
            hint = "create it, or name the right folder in `harness.path`"
            raise BadInput("file", f"the harness folder {config.harness.path} does not exist", hint)
        if proposer := config.proposer:
            omit.append(self.path(proposer.program))
            if proposer.kind.use == "edits":
                omit.append(self.path(proposer.path or EDITS_FOLDER))
        selection = harness_selection(folder, self.root, config, omit, self.task_files(config))
        return find_harness(folder, selection, history, all_editable=config.harness.editable == ("**",))

    def variables(self, config: Config) -> dict[str, str]:
        """The host's variables, over those of the env file."""
        from rsistore.config.variables import known_variables

        return known_variables(self.root, config.harness, self.environ)

    def secrets(self, config: Config) -> "Secrets":
        """The values that the harness or the proposer is given, and every key that rsistore can see."""
        from rsistore.store.secrets import Secrets, is_credential

        graders = [suite.verifier.model for suite in config.suites.values()]
        models = [config.model, *config.models.values(), config.proposer and config.proposer.model, *graders]
        named_keys = {model.api_key_env for model in models if isinstance(model, ModelConfig)}
        passed = {*config.harness.env, *(config.proposer.env if config.proposer else ())}

        def is_secret(name: str, value: str) -> bool:
            is_key = is_credential(name) if name not in self.environ else name.endswith("_API_KEY")
            is_key |= name in named_keys
            return name in passed or (is_key and len(value) >= _SHORTEST_UNPASSED_KEY)

        return Secrets(
            {name: value for name, value in self.variables(config).items() if is_secret(name, value)}
        )


def names_of(experiments: Sequence[Experiment]) -> list[str]:
    """Each one's folder, with as many of those above it as tell them apart."""
    paths = [experiment.root.resolve().parts for experiment in experiments]
    for depth in range(1, max(map(len, paths), default=0)):
        names = ["/".join(parts[-depth:]) for parts in paths]
        if len(set(names)) == len(set(paths)):
            return names
    return [str(experiment.root) for experiment in experiments]
