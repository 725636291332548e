"""A fresh copy of a workspace, with what its setup command made, and running its tests there."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path
from threading import Event, Lock
from typing import NamedTuple

from rsistore.records.base import digest
from rsistore.records.snapshots import Tree, Workspace
from rsistore.sandboxes.base import Base, Command, Exit, Sandbox
from rsistore.store.scratch import scratch_folder
from rsistore.store.snapshots import ObjectSource, check_out
from rsistore.trials.folder_copies import FolderCopies
from rsistore.trials.harness_copies import SETUP_SECONDS, SetupFailed, copy_made
from rsistore.trials.setup_cache import SetupCache
from rsistore.workspaces.agent_files import AgentFiles
from rsistore.workspaces.changes import FoundChange, apply_change, load_change
from rsistore.workspaces.checkouts import Checkouts
from rsistore.workspaces.protected import RowTests, files_run_by
from rsistore.workspaces.trees import Files, files_of

_LOCK_FILE = re.compile(
    r"(.*/)?(.*\.lockb?|.*[-.]lock\.(json|yaml)|pylock.*\.toml|(requirements|constraints)([^/]*|/.*)\.(txt|in)"
    r"|pyproject\.toml|setup\.cfg|Pipfile|environment\.ya?ml|package\.json|pnpm-workspace\.yaml|\.npmrc"
    r"|go\.(mod|sum)|Cargo\.toml|Gemfile|composer\.json|pom\.xml)"
)
# These succeed without the source, and then leave out what the tests need.
_INSTALLS_PROJECT = re.compile(
    r"install\b[^;&|]*\s['\"]?\.(/|\[.*\])?['\"]?(\s|$)|\b(uv sync|poetry install)"
)


class WorkspaceCopy(NamedTuple):
    folder: Path
    files: Files
    readable: tuple[Path, ...] = ()  # host folders that it may link to


class WorkspaceCopies(ExitStack):
    """`passed` are the variables that its commands get. What they set up is kept below `cache`."""

    def __init__(
        self, source: ObjectSource, sandbox: Sandbox, passed: Mapping[str, str], cache: Path
    ) -> None:
        super().__init__()
        self._source, self._sandbox, self._passed, self._cache = source, sandbox, passed, cache / "workspaces"
        self._made = FolderCopies(keeps_bytecode=False)  # the harness must leave the verifier nothing
        self.callback(self._made.close)
        self._need_source: set[str] = set()  # setups that failed on the lock files alone
        self._lock = Lock()

    @contextmanager
    def laid_out(
        self, workspace: Workspace, setup: str, folder: Path, stop: Event, agent: AgentFiles | None = None
    ) -> Iterator[WorkspaceCopy]:
        """Raises SetupFailed."""
        with self._lock:
            checkouts = self._checkouts
        files = checkouts.write(workspace, folder, agent)
        if not setup:
            yield WorkspaceCopy(folder, files)
            return
        with ExitStack() as stack:
            # The task's own files, so that all harnesses share what is made.
            base = self._set_up(
                setup, files_of(self._source, workspace.tree) if agent else files, stop, stack
            )
            copy_made(base, folder, self._made, stack)
            yield WorkspaceCopy(folder, files, (base.place,))

    def run_tests(
        self, workspace: Workspace, tests: RowTests, change: FoundChange, folder: Path, stop: Event
    ) -> Exit:
        """The real tests, on all of `change` but what it did to the tests and their configuration."""
        with self.laid_out(workspace, tests.setup, folder, stop) as copy:
            apply_change(change.without(tests.is_protected), folder)
            if workspace.tests:
                apply_change(load_change(self._source, workspace.tests), folder)
            # All goes to standard error, of which a sandbox keeps the end however long it is.
            run = f"exec >&2\n{_import_path(copy.files)}{tests.command}"
            variables = {**self._passed, "RSIS_WORKSPACE": str(folder)}
            command = Command(run, folder, tests.timeout, env=variables, readable=copy.readable)
            return self._sandbox.execute(command, stop)

    @cached_property
    def _checkouts(self) -> Checkouts:
        return Checkouts(self._source, self.enter_context(scratch_folder("rsis-objects-")) / "git")

    def _set_up(self, setup: str, files: Files, stop: Event, stack: ExitStack) -> Base:
        """The command sees only the files that it is cached by, so it keeps no other commit's source."""

        def cached(inputs: Files) -> Base:
            run = partial(self._run_setup, setup, tree := Tree(inputs), stop)
            return stack.enter_context(SetupCache(self._cache).using(key(inputs), tree, run))

        def key(inputs: Files) -> str:
            return digest(setup, self._sandbox.isolation, inputs, str(self._cache))[:16]

        named = files_run_by(setup)
        locks = {path: file for path, file in files.items() if path in named or _LOCK_FILE.fullmatch(path)}
        if not (_INSTALLS_PROJECT.search(setup) or key(locks) in self._need_source):
            try:
                return cached(locks)
            except SetupFailed as failed:
                if failed.ended.ending != "crashed":
                    raise
                self._need_source.add(key(locks))
        return cached(files)

    def _run_setup(self, setup: str, tree: Tree, stop: Event, place: Path) -> None:
        check_out(self._source, tree, place)
        command = Command(setup, place, SETUP_SECONDS, env=self._passed, needs_network=True)
        if (ended := self._sandbox.execute(command, stop)).ending != "exited":
            raise SetupFailed(ended)


def _import_path(files: Files) -> str:
    """After `pip install -e .`, Python would import the user's own checkout, where every task is solved."""
    if not any(name in files for name in ("pyproject.toml", "setup.py", "setup.cfg")):
        return ""
    has_src = any(path.startswith("src/") and path.endswith(".py") for path in files)
    source = "$PWD/src" if has_src else "$PWD"
    return f'export PYTHONPATH="{source}${{PYTHONPATH:+:$PYTHONPATH}}"\n'
