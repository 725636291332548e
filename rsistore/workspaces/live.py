"""The workspaces that rows name: hashed when a plan is drafted, and stored when it is used."""

import os
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from rsistore import limits
from rsistore.errors import BadInput
from rsistore.records.base import Kind, object_id, record_id
from rsistore.records.plans import Task
from rsistore.records.snapshots import Change, File, Tree, Workspace
from rsistore.store.folders import Found, Selection, find_files
from rsistore.store.objects import Store
from rsistore.store.secrets import Secrets
from rsistore.store.snapshots import hash_tree
from rsistore.workspaces.protected import RowTests
from rsistore.workspaces.repositories import Repository
from rsistore.workspaces.trees import Files, parts_of, stays_inside


def is_repository(task: Task) -> bool:
    return "repo" in task.metadata and "commit" in task.metadata


def place_named(task: Task) -> str | None:
    """The row's `files`, or its `repo` if it has a `commit` too."""
    named = task.metadata.get("repo" if is_repository(task) else "files")
    return named.strip() if isinstance(named, str) else None


class LiveWorkspaces:
    """Nothing in `private`, such as a task file, is taken into a workspace."""

    def __init__(self, private: Sequence[Path] = ()) -> None:
        self._private = private
        self._repositories: dict[Path, Repository] = {}
        self.folders: dict[Path, Files] = {}
        self._found: dict[str, Found] = {}  # where each blob of a folder lies
        self._trees: dict[str, Tree] = {}
        self._tree_ids: dict[tuple[tuple[str, ...], tuple[File, ...]], str] = {}
        self._commit_files = lru_cache(2)(
            self._read_commit
        )  # one task's solution is often the next one's start

    @property
    def places(self) -> list[Path]:
        """Where the workspaces and their solutions come from, which no confined command may read."""
        repositories = self._repositories.values()
        return sorted({*self.folders, *(p for one in repositories for p in (one.folder, one.git_folder))})

    def repository(self, folder: Path) -> Repository:
        if folder not in self._repositories:
            self._repositories[folder] = Repository(folder)
        return self._repositories[folder]

    def of_task(self, task: Task, beside: Path, *, with_tests: bool) -> Workspace:
        """Paths start at `beside`. `with_tests` pins the tests of the row's `solution` too."""
        is_git = is_repository(task)
        try:
            files = self.files(task, beside, "commit" if is_git else "files")
            tree = self._add(Tree({}, tuple(self._add_files(part) for part in parts_of(files))))
            if not (with_tests and "solution" in task.metadata):
                return Workspace(tree, is_git)
            solved = self.files(task, beside, "solution")
        except BadInput as error:
            raise BadInput(error.kind, f"task {task.id}: {error.message}", error.hint) from error
        tests = RowTests.of(task)
        paths = [path for path in Tree(files).changed_paths(Tree(solved)) if tests.is_protected(path)]
        return Workspace(tree, is_git, self._change(files, solved, paths))

    def files(self, task: Task, beside: Path, column: str) -> Files:
        """What the row names in this column: a commit of its `repo`, or else a folder."""
        row = task.metadata
        if not is_repository(task):
            return self._folder_files(located(beside, row[column]))
        return self._commit_files(self.repository(located(beside, row["repo"])), str(row[column]).strip())

    def solution(self, task: Task, beside: Path) -> Change:
        """All that the row's `solution` changed."""
        start = "commit" if is_repository(task) else "files"
        before, after = (self.files(task, beside, column) for column in (start, "solution"))
        return self._change(before, after, Tree(before).changed_paths(Tree(after)))

    def _change(self, before: Files, after: Files, paths: Collection[str]) -> Change:
        old, new = (
            {path: files[path] for path in sorted(paths) if path in files} for files in (before, after)
        )
        return Change(self._add_files(old), self._add_files(new))

    def store(self, store: Store, secrets: Secrets, links: Iterable[str | None]) -> None:
        """Store these trees, with all that they name."""
        tops = list(dict.fromkeys(filter(None, links)))
        trees = [*dict.fromkeys(part for top in tops for part in self._trees[top].parts or ()), *tops]
        named = (item for tree in trees for item in self._trees[tree].files.items())
        wanted = {file.blob: path for path, file in named if store.wants(file.blob)}
        for repository in self._repositories.values():
            for data in repository.contents(list(wanted)):
                if path := wanted.pop(object_id(Kind.BLOB, data), None):
                    secrets.guard(f"{path} in {repository.folder}")(data)
                    store.put_bytes(data)
        for found in filter(None, map(self._found.get, wanted)):
            if found.mode == "link":
                store.put_bytes(os.fsencode(os.readlink(found.location)))
            else:
                store.put_file(found.path, secrets.guard(found.location))
        if changed := [path for blob, path in wanted.items() if store.wants(blob)]:
            raise BadInput("file", f"{changed[0]} changed while it was being read", "run the command again")
        for tree in trees:
            store.put(self._trees[tree])

    def _read_commit(self, repository: Repository, revision: str) -> Files:
        files, top = repository.files(revision), repository.folder
        below = tuple(f"{path.relative_to(top)}/" for path in self._private if top in path.parents)
        return {p: file for p, file in files.items() if not f"{p}/".startswith(below)} if below else files

    def _folder_files(self, folder: Path) -> Files:
        if folder not in self.folders:
            if not folder.is_dir():
                hint = "`files` names a folder, starting from the one that holds the task file"
                raise BadInput("file", f"there is no folder {folder}", hint)
            hint = "list what the task does not need in a .gitignore inside it"
            most = limits.WORKSPACE_FILES
            selection = Selection(frozenset(self._private), (), folder, (), most, hint=hint, skip_litter=True)
            found = find_files(folder, selection)
            for path, file in list(found.items()):
                if file.mode == "link" and not stays_inside(path, os.fsencode(os.readlink(file.location))):
                    del found[path]
            self.folders[folder] = files = hash_tree(found).files
            self._found |= {file.blob: found[path] for path, file in files.items()}
        return self.folders[folder]

    def _add_files(self, files: Files) -> str:
        key = tuple(files), tuple(files.values())
        if (known := self._tree_ids.get(key)) is None:
            known = self._tree_ids[key] = self._add(Tree(files))
        return known

    def _add(self, tree: Tree) -> str:
        self._trees[tree_id := record_id(tree)] = tree
        return tree_id


def located(beside: Path, written: object) -> Path:
    return Path(os.path.realpath(beside / os.path.expanduser(str(written).strip().replace("\0", ""))))
