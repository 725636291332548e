"""A pinned suite's tasks, as files that are read as those tasks again."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from rsistore.config.keys import Columns
from rsistore.config.text import folded, quoted
from rsistore.errors import Damaged
from rsistore.exchange.rerun.missing import Missing
from rsistore.exchange.rerun.new_folder import ASK_AUTHOR, REPOSITORY, NewFolder
from rsistore.experiment.assembly import Tables
from rsistore.queries.wording import count, paths_text
from rsistore.records.base import digest
from rsistore.records.plans import TESTS_VERIFIER, Suite, Task, TaskRef
from rsistore.records.settings import SPLITS, Split
from rsistore.records.snapshots import File, Tree, Workspace
from rsistore.tasks.fields import cells_of_task
from rsistore.workspaces.live import located, place_named
from rsistore.workspaces.trees import Files, files_of

_FOLDER = "tasks"


class _Shown(NamedTuple):
    ref: TaskRef
    task: Task  # with the split that the plan gave it


class SuiteFiles:
    """`splits` are those that the evidence shows. Nothing of another is read."""

    def __init__(self, folder: NewFolder, name: str, suite: Suite, splits: Collection[Split]) -> None:
        self._folder, self._source, self._name, self._suite = folder, folder.source, name, suite
        self._lacking: dict[str, dict[str, str]] = {}  # by tree; workspaces share most of theirs
        self._shown: list[_Shown] = []
        left_out = defaultdict[str, list[str]](list)
        for split in () if suite.seeds else splits:
            for ref in suite.tasks(split):
                if why := self._absence(ref):
                    left_out[why].append(ref.name)
                else:
                    self._shown.append(_Shown(ref, replace(self._task(ref), split=split)))
        for why, names in left_out.items():
            message = f"{count(len(names), 'task')} of {name} left out, as {why}: {paths_text(names, 3)}"
            folder.missing.append(Missing("tasks", message, f"{ASK_AUTHOR}, or add your own", names))

    @property
    def counts(self) -> dict[Split, int]:
        if self._suite.seeds:
            return {split: len(self._suite.tasks(split)) for split in SPLITS}
        return {split: sum(task.split == split for _, task in self._shown) for split in SPLITS}

    def write(self) -> Tables:
        """Returns the suite's keys in rsis.toml that say where its tasks are."""
        if self._suite.seeds:
            return {}
        if any(ref.files for ref in self._suite.tasks()):
            return self._write_folders()
        return self._write_rows()

    def _absence(self, ref: TaskRef) -> str | None:
        if why := self._source.absence(ref.content):
            return f"the content is {why}"
        for top in filter(None, ref.links()[1:]):
            for tree in self._source.get(top, Tree).parts or (top,):
                if tree not in self._lacking:
                    self._lacking[tree] = self._folder.absent(self._source.get(tree, Tree).files)
                for path, absence in self._lacking[tree].items():
                    return f"the file {path} is {absence}"
        return None

    def _task(self, ref: TaskRef) -> Task:
        try:
            task = msgspec.json.decode(self._source.read(ref.content), type=Task)
        except (ValueError, RecursionError, msgspec.MsgspecError) as error:
            raise Damaged("malformed", f"{quoted(ref.name)} is not a task: {error}", ASK_AUTHOR) from error
        return replace(task, metadata={folded(column): cell for column, cell in task.metadata.items()})

    def _write_folders(self) -> Tables:
        """Harbor's tasks. Each one's id is its folder's path."""
        path = self._folder.free_path(_FOLDER, self._name)
        trees = {task.id: self._source.get(ref.files, Tree) for ref, task in self._shown if ref.files}
        # As for files, a name is unsafe if it leads out or lies below another.
        if unsafe := Tree(dict.fromkeys(trees, File("", "file", 0))).unsafe_paths():
            raise Damaged(
                "unsafe_path", f"a task's folder has the unsafe name {quoted(unsafe[0])}", ASK_AUTHOR
            )
        for name, tree in trees.items():
            self._folder.write(f"{path}/{name}", tree)
        ids = {split: [task.id for _, task in self._shown if task.split == split] for split in SPLITS}
        return {"tasks": path, "split": ids}

    def _write_rows(self) -> Tables:
        path = self._folder.free_path(_FOLDER, self._name, ".jsonl")
        tasks = [self._with_own_files(ref, task) for ref, task in self._shown]
        columns = _columns(tasks)
        has_floats = any(task.target_alias for task in tasks)
        rows = (
            task.metadata
            | {columns[f]: cell for f, cell in cells_of_task(task, has_floats).items() if f in columns}
            for task in tasks
        )
        (self._folder.root / _FOLDER).mkdir(exist_ok=True)
        if tasks:
            (self._folder.root / path).write_bytes(msgspec.json.Encoder().encode_lines(rows))
        named = {field: column for field, column in columns.items() if column != field or field == "group"}
        no_holdout = {"split": {"train": 0.5, "validation": 0.5, "holdout": []}}
        return {"tasks": path, "columns": named or None} | ({} if self.counts["holdout"] else no_holdout)

    def _with_own_files(self, ref: TaskRef, task: Task) -> Task:
        """No row may name a place outside the new folder, or the reader's files would become a workspace."""
        row, root = dict(task.metadata), self._folder.root
        if ref.workspace:
            if not ref.workspace.git and "commit" in row:
                row.pop("repo", None)
            if self._suite.verifier == TESTS_VERIFIER:
                row.pop("solution", None)
            row |= self._workspace_cells(task.id, ref.workspace)
        while not ref.workspace and (place := place_named(replace(task, metadata=row))):
            if located(root / _FOLDER, place).is_relative_to(root):
                break
            column = "repo" if "repo" in row and "commit" in row else "files"
            row[f"original_{column}"] = row.pop(column)
            message = f"the column `{column}` of {self._name} names paths on your machine"
            missing = Missing(
                "setting", message, f"it is now called `original_{column}`, so that none is read"
            )
            self._folder.missing += [missing] * (missing not in self._folder.missing)
        return replace(task, metadata=row)

    def _workspace_cells(self, name: str, workspace: Workspace) -> dict[str, str]:
        """Of a solution only the tests are stored, so the new `solution` is the start with those."""

        def written(name: str, key: str, files: Files) -> str:
            place = self._folder.workspace(name, key, files, is_git=workspace.git)
            return place if workspace.git else f"../{place}"

        files = files_of(self._source, workspace.tree)
        start = written(name, workspace.tree, files)
        cells = {"repo": f"../{REPOSITORY}", "commit": start} if workspace.git else {"files": start}
        if tests := workspace.tests:
            before, after = (self._source.get(tree, Tree).files for tree in (tests.before, tests.after))
            tested = {path: file for path, file in files.items() if path not in before} | after
            cells["solution"] = written(f"{name}-tests", digest(workspace), tested)
        return cells


def _columns(tasks: Sequence[Task]) -> dict[str, str]:
    """A column for each field. One that the author's file used for something else keeps its name."""
    others = {column for task in tasks for column in task.metadata}
    columns = {}
    for field in Columns.__struct_fields__:
        if field != "group" or any(task.group for task in tasks):
            columns[field] = field
            while columns[field] in others:
                columns[field] = f"task_{columns[field]}"
    return columns
