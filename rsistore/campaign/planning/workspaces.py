"""Which tasks of a plan have a workspace."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import msgspec
from msgspec import UNSET, UnsetType

from rsistore.config.keys import Config
from rsistore.errors import BadInput
from rsistore.experiment.handle import Experiment
from rsistore.records.base import Kind, encode, object_id
from rsistore.records.plans import TESTS_VERIFIER, Plan, Task, TaskRef
from rsistore.records.snapshots import Workspace
from rsistore.rules import protocol
from rsistore.store.objects import Store
from rsistore.store.secrets import Secrets
from rsistore.tasks.fingerprints import fingerprint
from rsistore.trials.functions.marks import MARK
from rsistore.workspaces.git import git
from rsistore.workspaces.live import LiveWorkspaces, is_repository, located, place_named
from rsistore.workspaces.protected import RowTests


class PlannedWorkspaces(LiveWorkspaces):
    """In the first release `files`, `repo` and `commit` were columns like any other.

    They stay so in a suite that was `pinned` without workspaces, and in one where they name no folder and
    nothing asks for a workspace.
    """

    def __init__(self, experiment: Experiment, config: Config, pinned: Plan | None = None) -> None:
        programs = [experiment.path(path) for one in config.suites.values() for path in one.program_paths]
        super().__init__([*experiment.task_files(config), *programs])
        self._experiment, self._config, self._pinned = experiment, config, pinned
        self._notes: list[str] = []
        self._of_tasks: dict[tuple[str, str], Workspace] = {}
        self._unread: dict[Workspace, Callable[[], Workspace]] = {}  # taken from `pinned`
        self.beside: dict[str, Path] = {}  # by suite, where its rows' paths start

    def add_suite(self, name: str, tasks: Sequence[Task], task_file: Path) -> None:
        beside = self.beside[name] = task_file.parent
        by_tests = self._config.suites[name].verifier.use == TESTS_VERIFIER
        for task in tasks if by_tests else ():
            _check_testable(task, task_file, self._config)
        if not (by_tests or self._has_workspaces(name, tasks, beside)):
            return
        self._experiment.observer.activity("reading the workspaces")
        before = self._pinned and self._pinned.suites.get(name)
        is_alike = before and by_tests == (before.verifier == TESTS_VERIFIER)
        pinned = {ref.content: ref.workspace for ref in before.tasks()} if before and is_alike else {}
        for task in filter(place_named, tasks):
            read = partial(self.of_task, task, beside, with_tests=by_tests)
            if _names_commit_ids(task) and (known := pinned.get(object_id(Kind.BLOB, encode(task)))):
                self.repository(located(beside, task.metadata["repo"]))  # which sandboxes must hide
                self._unread[known] = read
                self._of_tasks[name, task.id] = known
            else:
                self._of_tasks[name, task.id] = read()
        self._check_outside_harness()

    def store_workspaces(self, store: Store, secrets: Secrets, refs: Iterable[TaskRef]) -> None:
        links = list[str]()
        for ref in refs:
            if ref.workspace:
                if (read := self._unread.pop(ref.workspace, None)) and read() != ref.workspace:
                    protocol.check_plan_unchanged([f"the workspace of {ref.name} has other files"])
                links += ref.workspace.links()
        self.store(store, secrets, links)

    def for_proposer(self, plan: Plan, tasks: Mapping[str, Task]) -> set[str]:
        """The train tasks whose workspaces hold no task's solution, as a later commit would."""
        rows = {
            ref: tasks[ref.content].metadata for ref in plan.tasks() if ref.workspace and ref.workspace.git
        }
        starts = defaultdict[Path, dict[TaskRef, str]](dict)
        for ref, row in rows.items():
            starts[located(self.beside[ref.suite], row["repo"])][ref] = str(row["commit"]).strip()
        oldest = set[TaskRef]()
        for folder, commits in starts.items():
            first = self.repository(folder).ancestor_among(set(commits.values()))
            oldest.update(ref for ref, commit in commits.items() if commit == first)
        return {
            ref.name for ref in plan.tasks("train") if ref.workspace and (ref in oldest or ref not in rows)
        }

    def of(self, suite: str, task: Task) -> Workspace | UnsetType:
        return self._of_tasks.get((suite, task.id), UNSET)

    def fingerprint(self, suite: str, task: Task) -> str:
        """The agent is shown the workspace too, so the same input on other files is another task.

        So is the same input with other columns, where an environment acts on them.
        """
        shown = [task.input, workspace.tree] if (workspace := self.of(suite, task)) else [task.input]
        if self._config.suites[suite].environment and task.metadata:
            shown.append(msgspec.json.encode(task.metadata, order="sorted").decode())
        return fingerprint("\0".join(shown))

    def warnings(self, plan: Plan, tasks: Mapping[str, Task]) -> Iterator[str]:
        yield from self._notes
        starts = defaultdict[Path, list[str]](list)
        for ref in plan.tasks("train"):
            if ref.workspace and ref.workspace.git:
                row = tasks[ref.content].metadata
                starts[located(self.beside[ref.suite], row["repo"])].append(str(row["commit"]).strip())
        history = set[str]()
        for folder, commits in starts.items():
            history.update(
                git(folder, "rev-list", "--stdin", stdin="\n".join(commits).encode()).decode().split()
            )
        hidden = (tasks[ref.content] for ref in plan.tasks("validation", "holdout"))
        if shown := sum(str(task.metadata.get("solution")) in history for task in hidden):
            yield (
                f"train workspaces are from after the solutions of {shown} validation or holdout tasks,"
                " and so hold their code; `rsis mine --by-date` prevents that"
            )

    def _has_workspaces(self, name: str, tasks: Sequence[Task], beside: Path) -> bool:
        config, before = self._config, self._pinned and self._pinned.suites.get(name)
        if config.harness.run.startswith(MARK) or (before and not any(t.workspace for t in before.tasks())):
            return False
        if not (places := list(dict.fromkeys(filter(None, map(place_named, tasks))))):
            return False
        commands = f"{config.harness.run} {config.suites[name].verifier.run}"
        if "RSIS_WORKSPACE" in commands or any(os.path.isdir(located(beside, place)) for place in places):
            return True
        self._notes.append(f"the tasks of {name} have no workspace, since {places[0]!r:.80} is not a folder")
        return False

    def _check_outside_harness(self) -> None:
        harness = self._experiment.path(self._config.harness.path)
        if inside := tuple(f"{folder}/" for folder in self.folders if harness in folder.parents):
            for file in self._experiment.harness_files(self._config).values():
                if file.location.startswith(inside):
                    message = f"{file.location} is a task's file, and is in the harness too"
                    hint = "list the tasks' folders in `harness.exclude`, or sealed tasks reach the store"
                    raise BadInput("task_file", message, hint)


def _names_commit_ids(task: Task) -> bool:
    """What a commit's full id names never changes, so it need not be read again."""
    named = (str(task.metadata[column]) for column in ("commit", "solution") if column in task.metadata)
    return is_repository(task) and all(re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", one) for one in named)


def _check_testable(task: Task, task_file: Path, config: Config) -> None:
    where = f"{task_file.name}: task {task.id}"
    if config.harness.run.startswith(MARK):
        raise BadInput(
            "config", "a harness that is a Python function gets no workspace", "give it as a command"
        )
    if not place_named(task):
        message = f'{where} has no workspace, which the verifier "{TESTS_VERIFIER}" needs'
        raise BadInput(
            "tasks", message, "give the row `files`, or `repo` and `commit`; `rsis mine` makes such rows"
        )
    if not RowTests.of(task).test.strip():
        raise BadInput("tasks", f"{where} has no `test`", "give the row the command that runs its tests")
