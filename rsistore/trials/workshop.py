"""One trial, from a stored tree to a graded result."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event

import msgspec

from rsistore.records.plans import Task
from rsistore.records.snapshots import Tree
from rsistore.records.trials import Fault
from rsistore.sandboxes.base import Command, Door, Exit
from rsistore.sandboxes.registry import open_sandbox
from rsistore.store.scratch import scratch_folder
from rsistore.trials.base import Result, Site, Trial
from rsistore.trials.grading import grade
from rsistore.trials.models import note_calls
from rsistore.trials.workspace import SetupFailed, Workspaces


class Workshop:
    """Performs the trials of one plan in its sandbox."""

    def __init__(self, site: Site) -> None:
        plan = site.plan
        self.site = site
        self.sandbox = open_sandbox(
            plan.harness, plan.images, site.environ, owner=site.owner, hidden=site.hidden, root=site.root
        )
        self.workspaces = Workspaces(site, self.sandbox)

    def close(self) -> None:
        self.sandbox.close()

    def perform(self, trial: Trial, stop: Event) -> Result:
        began = time.monotonic()
        result = Result(self.sandbox.isolation, time.time_ns() // 1_000_000)
        task = msgspec.json.decode(self.site.source.read(trial.task.content), type=Task)
        with scratch_folder("rsis-trial-") as scratch:
            result.files = Path(tempfile.mkdtemp(prefix="rsis-output-"))
            try:
                if trial.task.files:
                    from rsistore.trials import harbor

                    harbor.perform(self, trial, task, result, scratch, stop)
                else:
                    self._perform_row(trial, task, result, scratch, stop)
            except SetupFailed as failed:
                _note_failed_setup(result, failed.ended)
            except OSError as error:
                result.faults.append(Fault("sandbox", f"cannot prepare the trial: {error.strerror}"))
        result.elapsed_ms = round((time.monotonic() - began) * 1000)
        return result

    @contextmanager
    def door(self, trial: Trial, result: Result) -> Iterator[Door | None]:
        """The harness's way to its model. Note its exit in `result` before leaving."""
        model, source = self.site.plan.model, self.site.source
        if model is None:
            yield None
            return
        prompt = None
        if model.prompt_file:
            if file := source.get(trial.tree, Tree).files.get(model.prompt_file):
                prompt = source.read(file.blob).decode(errors="replace")
            else:
                result.faults.append(Fault("plumbing", f"the harness has no {model.prompt_file}"))
        session, door = self.site.models.open(model, "harness", prompt)
        try:
            yield door
        finally:
            note_calls(result, session.close(), float(self.site.plan.harness.timeout))

    def variables(self, trial: Trial, task: Task) -> dict[str, str]:
        return {**self.site.passed, "RSIS_TASK_ID": task.id, "RSIS_SEED": str(trial.seed)}

    def _perform_row(self, trial: Trial, task: Task, result: Result, scratch: Path, stop: Event) -> None:
        settings, folder = self.site.plan.harness, scratch / "harness"
        readable = self.workspaces.lay_out(trial.tree, folder, stop)
        with self.door(trial, result) as door:
            command = Command(
                settings.run,
                folder,
                float(settings.timeout),
                stdin=task.input.encode(),
                env=self.variables(trial, task),
                output=result.files,
                readable=readable,
                door=door,
            )
            note_exit(result, self.sandbox.execute(command, stop))
        if _left_something_to_grade(result):
            grade(self.site, self.sandbox, trial, task, result, scratch, stop)


def note_exit(result: Result, ended: Exit) -> None:
    result.ending, result.exit_code = ended.ending, ended.code
    result.output, result.stderr = ended.stdout, ended.stderr
    if ended.fault:
        result.faults.append(Fault("sandbox", ended.fault))


def _left_something_to_grade(result: Result) -> bool:
    if result.faults or result.ending in ("interrupted", "output_limit", "not_run"):
        return False
    return result.ending == "exited" or bool(
        result.output.strip() or (result.files and any(result.files.iterdir()))
    )


def _note_failed_setup(result: Result, ended: Exit) -> None:
    """Nothing tells a broken harness from a registry that is down, so neither gets a score."""
    result.stderr = ended.stderr
    if ended.ending == "interrupted":
        result.ending = "interrupted"
    else:
        result.faults.append(Fault("sandbox", f"`harness.setup` failed: {ended.fault or ended.ending}"))
