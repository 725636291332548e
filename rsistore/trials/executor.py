"""One trial, from a stored tree to a graded result."""

import tempfile
import time
from pathlib import Path
from threading import Event

import msgspec

from rsistore.config.extensions import VERIFIERS
from rsistore.records.plans import Task
from rsistore.records.trials import Fault
from rsistore.sandboxes.base import Command, Exit
from rsistore.sandboxes.registry import open_sandbox
from rsistore.store.scratch import scratch_folder
from rsistore.trials.base import TrialContext, TrialResult, TrialSpec
from rsistore.trials.harness_copies import HarnessCopies, SetupFailed
from rsistore.trials.running import RunningTrial
from rsistore.trials.verifiers.grading import grade


class TrialExecutor:
    """Runs the trials of one plan in its sandbox."""

    def __init__(self, context: TrialContext) -> None:
        self.context = context
        suites = context.plan.suites.items()
        self._verifiers = {
            name: VERIFIERS.load(v, suite.plugin)
            for name, suite in suites
            if isinstance(v := suite.verifier, str)
        }
        self.sandbox = open_sandbox(context.sandbox_context())
        self.copies = HarnessCopies(context, self.sandbox)

    def close(self) -> None:
        self.sandbox.close()

    def run_trial(self, spec: TrialSpec, stop: Event) -> TrialResult:
        began = time.monotonic()
        result = TrialResult(self.sandbox.isolation, time.time_ns() // 1_000_000)
        task = msgspec.json.decode(self.context.source.read(spec.task.content), type=Task)
        with scratch_folder("rsis-trial-") as scratch:
            result.files = Path(tempfile.mkdtemp(prefix="rsis-output-"))
            trial = RunningTrial(self.context, self.sandbox, spec, task, result, scratch, stop)
            try:
                readable = self.copies.lay_out(spec.tree, trial.harness, stop)
                if spec.task.files:
                    from rsistore.trials.harbor.trial import run_harbor_task

                    run_harbor_task(trial, readable)
                else:
                    _run_row(trial, readable)
                    if _left_something_to_grade(result):
                        grade(trial, self._verifiers.get(spec.task.suite))
            except SetupFailed as failed:
                _note_failed_setup(result, failed.ended)
            except OSError as error:
                result.faults.append(Fault("sandbox", f"cannot prepare the trial: {error.strerror}"))
        result.elapsed_ms = round((time.monotonic() - began) * 1000)
        return result


def _run_row(trial: RunningTrial, readable: tuple[Path, ...]) -> None:
    settings = trial.context.plan.harness
    with trial.gateway() as access:
        command = Command(
            settings.run,
            trial.harness,
            float(settings.timeout),
            stdin=trial.task.input.encode(),
            env=trial.variables,
            output=trial.result.files,
            readable=readable,
            access=access,
        )
        trial.note_exit(trial.sandbox.execute(command, trial.stop))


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
