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
from rsistore.sandboxes.base import Command, Exit, GatewayAccess
from rsistore.sandboxes.registry import open_sandbox
from rsistore.store.scratch import scratch_folder
from rsistore.trials.base import TrialContext, TrialResult, TrialSpec
from rsistore.trials.harness_copies import HarnessCopies, SetupFailed
from rsistore.trials.models import note_calls
from rsistore.trials.verifiers.grading import grade


class TrialExecutor:
    """Performs the trials of one plan in its sandbox."""

    def __init__(self, context: TrialContext) -> None:
        plan = context.plan
        self.context = context
        self.sandbox = open_sandbox(
            plan.harness,
            plan.images,
            context.environ,
            owner=context.owner,
            hidden=context.hidden,
            root=context.root,
        )
        self.workspaces = HarnessCopies(context, self.sandbox)

    def close(self) -> None:
        self.sandbox.close()

    def run_trial(self, trial: TrialSpec, stop: Event) -> TrialResult:
        began = time.monotonic()
        result = TrialResult(self.sandbox.isolation, time.time_ns() // 1_000_000)
        task = msgspec.json.decode(self.context.source.read(trial.task.content), type=Task)
        with scratch_folder("rsis-trial-") as scratch:
            result.files = Path(tempfile.mkdtemp(prefix="rsis-output-"))
            try:
                if trial.task.files:
                    from rsistore.trials.harbor.trial import run_trial

                    run_trial(self, trial, task, result, scratch, stop)
                else:
                    self._run_row(trial, task, result, scratch, stop)
            except SetupFailed as failed:
                _note_failed_setup(result, failed.ended)
            except OSError as error:
                result.faults.append(Fault("sandbox", f"cannot prepare the trial: {error.strerror}"))
        result.elapsed_ms = round((time.monotonic() - began) * 1000)
        return result

    @contextmanager
    def access(self, trial: TrialSpec, result: TrialResult) -> Iterator[GatewayAccess | None]:
        """The harness's way to its model. Note its exit in `result` before leaving."""
        model, source = self.context.plan.model, self.context.source
        if model is None:
            yield None
            return
        prompt = None
        if model.prompt_file:
            if file := source.get(trial.tree, Tree).files.get(model.prompt_file):
                prompt = source.read(file.blob).decode(errors="replace")
            else:
                result.faults.append(Fault("plumbing", f"the harness has no {model.prompt_file}"))
        session, access = self.context.models.open(model, "harness", prompt)
        try:
            yield access
        finally:
            note_calls(result, session.close(), float(self.context.plan.harness.timeout))

    def variables(self, trial: TrialSpec, task: Task) -> dict[str, str]:
        return {**self.context.passed, "RSIS_TASK_ID": task.id, "RSIS_SEED": str(trial.seed)}

    def _run_row(self, trial: TrialSpec, task: Task, result: TrialResult, scratch: Path, stop: Event) -> None:
        settings, folder = self.context.plan.harness, scratch / "harness"
        readable = self.workspaces.lay_out(trial.tree, folder, stop)
        with self.access(trial, result) as access:
            command = Command(
                settings.run,
                folder,
                float(settings.timeout),
                stdin=task.input.encode(),
                env=self.variables(trial, task),
                output=result.files,
                readable=readable,
                access=access,
            )
            note_exit(result, self.sandbox.execute(command, stop))
        if _left_something_to_grade(result):
            grade(self.context, self.sandbox, trial, task, result, scratch, stop)


def note_exit(result: TrialResult, ended: Exit) -> None:
    result.ending, result.exit_code = ended.ending, ended.code
    result.output, result.stderr = ended.stdout, ended.stderr
    if ended.fault:
        result.faults.append(Fault("sandbox", ended.fault))


def _left_something_to_grade(result: TrialResult) -> bool:
    if result.faults or result.ending in ("interrupted", "output_limit", "not_run"):
        return False
    return result.ending == "exited" or bool(
        result.output.strip() or (result.files and any(result.files.iterdir()))
    )


def _note_failed_setup(result: TrialResult, ended: Exit) -> None:
    """Nothing tells a broken harness from a registry that is down, so neither gets a score."""
    result.stderr = ended.stderr
    if ended.ending == "interrupted":
        result.ending = "interrupted"
    else:
        result.faults.append(Fault("sandbox", f"`harness.setup` failed: {ended.fault or ended.ending}"))
