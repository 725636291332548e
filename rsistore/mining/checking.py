"""Running a commit's tests with and without its change, just as the `tests` verifier will."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from threading import Event, Lock

from rsistore.errors import BadInput, Stopped
from rsistore.mining.commits import Skipped
from rsistore.records.plans import Task
from rsistore.records.settings import HarnessSettings
from rsistore.records.snapshots import Workspace
from rsistore.sandboxes.base import Exit, SandboxContext
from rsistore.sandboxes.process import ProcessSandbox
from rsistore.store.index import Index
from rsistore.store.objects import PACK, Store, create_store
from rsistore.store.scratch import scratch_folder
from rsistore.store.secrets import Secrets
from rsistore.trials.harness_copies import SetupFailed
from rsistore.trials.workspaces.copies import WorkspaceCopies
from rsistore.workspaces.changes import NO_CHANGE, FoundChange, load_change
from rsistore.workspaces.live import LiveWorkspaces
from rsistore.workspaces.protected import RowTests

_LOG_LINES = 60


class CommitChecker(ExitStack):
    """Many threads may call `check`. The workspaces go to a store of its own, which ends with it."""

    def __init__(self, beside: Path, cache: Path, environ: Mapping[str, str], stop: Event) -> None:
        super().__init__()
        self._beside, self._stop, self._lock = beside, stop, Lock()
        create_store(scratch := self.enter_context(scratch_folder("rsis-mine-")))
        self._store = self.enter_context(closing(Store(scratch / PACK, Index(), writable=True)))
        context = SandboxContext(HarnessSettings("true"), environ, "mine")
        sandbox = self.enter_context(closing(ProcessSandbox(context)))
        self._copies = self.enter_context(WorkspaceCopies(self._store, sandbox, {}, cache))
        self._live = LiveWorkspaces()

    def check(self, task: Task) -> Skipped | None:
        try:
            workspace, solution = self._stored(task)
        except BadInput as error:
            return Skipped("too_large" if error.kind == "limit" else "missing_files", str(error))
        for is_repeat in (False, True):
            for change, must_pass in ((solution, True), (NO_CHANGE, False)):
                try:
                    with scratch_folder("rsis-mine-") as scratch:
                        folder, tests = scratch / "workspace", RowTests.of(task)
                        ended = self._copies.run_tests(workspace, tests, change, folder, self._stop)
                except SetupFailed as failed:
                    return Skipped("setup_fails", _log(failed.ended))
                log = _log(ended)
                if ended.ending == "timeout":
                    return Skipped("timeout", log)
                if (ended.ending == "exited") != must_pass:
                    if is_repeat:
                        return Skipped("flaky", log)
                    return Skipped("fails_with_change" if must_pass else "passes_without_change", log)
        return None

    def _stored(self, task: Task) -> tuple[Workspace, FoundChange]:
        with self._lock:
            workspace = self._live.of_task(task, self._beside, with_tests=True)
            change = self._live.solution(task, self._beside)
            self._live.store(self._store, Secrets({}), [*workspace.links(), change.before, change.after])
            return workspace, load_change(self._store, change)


def _log(ended: Exit) -> str:
    """The end of what a command printed. Raises if it was not left to run, which says nothing of a commit."""
    if ended.ending == "interrupted" or ended.fault:
        kind = "infra" if ended.fault else "interrupted"
        raise Stopped(kind, ended.fault or "interrupted", "finished commits are kept; run the command again")
    return "\n".join(ended.stderr.decode(errors="replace").strip().splitlines()[-_LOG_LINES:])
