"""From the arguments of `compare` and `Experiment` to settings, files and functions."""

import contextlib
import inspect
import os
import threading
import warnings
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import msgspec
from msgspec.structs import replace

from rsistore.api.home import user_home
from rsistore.api.sources import as_pinned
from rsistore.campaign.harness_sources import HarnessSource, folder_source
from rsistore.config.keys import CONFIG_FILE, Columns, Config, SuiteConfig
from rsistore.config.text import quoted
from rsistore.errors import BadInput
from rsistore.experiment import assembly
from rsistore.experiment.handle import Experiment, Observer
from rsistore.records.base import digest, record_id
from rsistore.records.plans import Task as StoredTask
from rsistore.records.settings import SPLITS
from rsistore.records.snapshots import File, Tree
from rsistore.store.folders import Selection, find_files
from rsistore.store.snapshots import hash_tree
from rsistore.tasks.columns import RowLayout
from rsistore.tasks.fields import cells_of_task
from rsistore.tasks.rows import tasks_from
from rsistore.trials.functions.executor import FunctionExecutor, Functions, Trial, run_mark, verifier_mark
from rsistore.trials.functions.hashing import Described, describe
from rsistore.trials.functions.marks import DESCRIPTION_FILE, HARNESS_ITSELF
from rsistore.trials.verifiers.functions import Task

T = TypeVar("T")
Soon: TypeAlias = T | Awaitable[T]
PathLike: TypeAlias = str | os.PathLike[str]
Harness: TypeAlias = Mapping[str, str] | PathLike | Callable[[Trial], Soon[object]]
Run: TypeAlias = str | Callable[[dict[str, str], Trial], Soon[object]]
Verifier: TypeAlias = str | Callable[[str, Task], Soon[float | tuple[float, str]]]
Tasks: TypeAlias = PathLike | Mapping[str, PathLike] | Iterable[Mapping[str, Any]]

TASKS_FILE = "tasks.jsonl"
VERIFIER_FILE = f"verifier/{DESCRIPTION_FILE}"

_PACKAGE = str(Path(__file__).parents[1])


class WarningObserver(Observer):
    """Python's own warnings, reported at the caller's line."""

    def warn(self, message: str) -> None:
        frame, level = inspect.currentframe(), 1
        has_caller = threading.current_thread() is threading.main_thread()  # unlike the gateway's thread
        while has_caller and frame and frame.f_code.co_filename.startswith((_PACKAGE, contextlib.__file__)):
            frame, level = frame.f_back, level + 1
        warnings.warn(message, stacklevel=level)


def experiment_at(root: Path, jobs: int, functions: Functions | None) -> Experiment:
    if not isinstance(jobs, int) or not 1 <= jobs <= 4096:
        raise BadInput("usage", f"`jobs` is {jobs!r}", "give a whole number from 1 to 4,096")
    executor = partial(FunctionExecutor, functions) if functions else None
    return Experiment(
        root.resolve(), user_home(os.environ), os.environ, jobs, WarningObserver(), executor=executor
    )


@dataclass
class ParsedArguments:
    """`files` are the task rows and the verifier's description, which the plan needs on disk."""

    config: Config
    files: dict[str, bytes]
    functions: Functions

    @property
    def files_digest(self) -> str:
        return digest(self.files)[:12]

    def with_files_in(self, folder: Path) -> Config:
        """The settings, with paths that start at the current folder."""
        suite, lead = self.config.suites[assembly.SUITE], os.path.relpath(folder.resolve())
        if TASKS_FILE in self.files:
            columns = Columns(group=suite.columns.group and "group")
            suite = replace(suite, tasks=f"{lead}/{TASKS_FILE}", columns=columns, template=None, labels=())
        if VERIFIER_FILE in self.files:
            suite = replace(suite, verifier=replace(suite.verifier, path=f"{lead}/{VERIFIER_FILE}"))
        return replace(self.config, suites={**self.config.suites, assembly.SUITE: suite})


def parse_arguments(
    baseline: Harness,
    tasks: Tasks,
    run: Run | None,
    verifier: Verifier,
    settings: Mapping[str, Any] | None,
    folder: Path | None = None,
) -> ParsedArguments:
    if callable(baseline) != (run is None):
        hint = "give `run=` with prompts or a folder, and leave it out when the harness is a function"
        raise BadInput("usage", "`run` is missing" if run is None else "a function needs no `run`", hint)
    functions, files = Functions(), {}
    suite: dict[str, Any] = {"tasks": tasks if _names_files(tasks) else TASKS_FILE, "verifier": verifier}
    if callable(run):
        functions.run = as_pinned(checked_function(run, "prompts", "trial"), folder)
        run = run_mark(functions.run)
    if callable(verifier):
        functions.verifier = as_pinned(checked_function(verifier, "output", "task"), folder)
        suite["verifier"] = {"path": VERIFIER_FILE, "run": verifier_mark(functions.verifier)}
        files[VERIFIER_FILE] = functions.verifier.text().encode()
    tables = {"harness": {"run": HARNESS_ITSELF if run is None else run}, "suites": {assembly.SUITE: suite}}
    if not isinstance(settings, Mapping | None):
        raise BadInput("usage", "`settings` is not a dict", 'write it as {"gate": {"alpha": 0.01}}')
    config = assembly.checked(assembly.merged(tables, settings or {}))
    if functions.run or callable(baseline):
        _check_function_can_run(config)
    if not _names_files(tasks):
        files[TASKS_FILE] = _task_file(tasks, config.suites[assembly.SUITE])
    return ParsedArguments(config, files, functions)


def checked_function(function: Callable[..., Any], *arguments: str) -> Described:
    """A wrong signature is named now. Later it would be a crash in every trial, and score 0."""
    described = describe(function)
    name = described.name
    try:
        inspect.signature(function, follow_wrapped=False).bind(*arguments)
    except TypeError as error:
        hint = f"define it as `def {name.strip('<>').replace('lambda', 'f')}({', '.join(arguments)})`"
        raise BadInput("function", f"{name} cannot be called: {error}", hint) from None
    return described


def as_harness_source(
    harness: Harness, name: str, functions: Functions, scratch: Path, folder: Path | None = None
) -> HarnessSource:
    """Prompts and a function's description are written to `scratch`. A function joins `functions`."""
    if isinstance(harness, str | os.PathLike):
        if not os.path.isdir(harness):
            hint = 'give a folder, a function, or prompts in a dict: {"prompt": "…"}'
            raise BadInput("file", f"the harness {quoted(os.fspath(harness))} is not a folder", hint)
        return folder_source(Path(harness), name)
    if callable(harness):
        described = as_pinned(checked_function(harness, "trial"), folder)
        write_texts({DESCRIPTION_FILE: described.text()}, scratch)
        functions.harnesses[record_id(hash_tree(find_files(scratch, Selection())))] = described
    else:
        write_texts(harness, scratch)
    return folder_source(scratch, name)


def write_texts(texts: Mapping[str, str], folder: Path) -> None:
    """Each key becomes a file's path, which is what `editable`, `diff` and proposers work with."""
    hint = 'a harness is a folder, a function, or a dict from names to text: {"prompt": "…"}'
    if not isinstance(texts, Mapping) or not texts:
        raise BadInput("harness", f"{texts!r:.60} is not a harness", hint)
    for name, text in texts.items():
        if not (isinstance(name, str) and isinstance(text, str)):
            raise BadInput("harness", f"the harness's {name!r:.60} is {type(text).__name__}, not text", hint)
    unfit = Tree(dict.fromkeys(texts, File("", "file", 0))).unsafe_paths()
    if not unfit:
        try:
            assembly.write_files(folder, {name: text.encode() for name, text in texts.items()})
        except (OSError, UnicodeError) as error:
            raise BadInput("harness", f"the harness cannot be stored as files: {error}", hint) from error
        unfit = sorted(texts.keys() - (find_files(folder, Selection()).keys() - {CONFIG_FILE}))
    if unfit:
        message = f"{quoted(unfit[0])} cannot name a file in a harness"
        raise BadInput("harness", message, "use a plain name, such as `system` or `tools/search.md`")


def _names_files(tasks: object) -> bool:
    """One file, or a dict with a file for each split."""
    is_by_split = isinstance(tasks, Mapping) and tasks and not tasks.keys().isdisjoint(SPLITS)
    files = tasks.values() if isinstance(tasks, Mapping) and is_by_split else [tasks]
    return all(isinstance(file, str | os.PathLike) for file in files)


def _task_file(rows: Any, suite: SuiteConfig) -> bytes:
    if not isinstance(rows, Iterable) or isinstance(rows, Mapping) or hasattr(rows, "columns"):
        hint = 'give a file, or [{"input": "…", "target": "…"}, …]; for a data frame, `.to_dict("records")`'
        raise BadInput("tasks", f"`tasks` is a {type(rows).__name__}, and not a list of rows", hint)
    tasks = tasks_from(rows, RowLayout(suite.columns, suite.template, suite.labels), "`tasks`")
    has_floats = any(task.target_alias for task in tasks)
    return msgspec.json.Encoder().encode_lines(_row(task, suite, has_floats) for task in tasks)


def _row(task: StoredTask, suite: SuiteConfig, has_floats: bool) -> dict[str, Any]:
    cells = cells_of_task(task, has_floats)
    return task.metadata | {
        field: cell for field, cell in cells.items() if field != "group" or suite.columns.group
    }


def _check_function_can_run(config: Config) -> None:
    hint = "give a folder and a command as the harness"
    if config.harness.sandbox.use != "process" or config.harness.setup:
        raise BadInput("config", "a function runs in this process, with no `sandbox` or `setup`", hint)
    if any(next(Path(file).rglob("task.toml"), None) for one in config.suites.values() for file in one.files):
        raise BadInput("config", "a function cannot run in a Harbor task's container", hint)
