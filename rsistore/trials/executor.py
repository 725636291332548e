"""One trial, from a stored tree to a graded result."""

import time
from functools import partial
from threading import Event

import msgspec

from rsistore.config.extensions import VERIFIERS
from rsistore.errors import Refused
from rsistore.records.plans import TESTS_VERIFIER, Task
from rsistore.records.trials import Fault, Isolation, Receipt
from rsistore.sandboxes.base import Address, Command
from rsistore.sandboxes.registry import open_sandbox
from rsistore.store.scratch import new_scratch_folder, scratch_folder
from rsistore.trials import blame
from rsistore.trials.base import TrialContext, TrialResult, TrialSpec
from rsistore.trials.environment import run_beside_environment
from rsistore.trials.harness_copies import HarnessCopies, HarnessLayout, SetupFailed
from rsistore.trials.machine import shortage
from rsistore.trials.running import RunningTrial
from rsistore.trials.stored import restore_output
from rsistore.trials.verifiers.grading import grade
from rsistore.trials.workspaces.copies import WorkspaceCopies
from rsistore.trials.workspaces.steps import run_harness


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
        self.workspaces = WorkspaceCopies(context.source, self.sandbox, context.passed, context.cache)

    def close(self) -> None:
        self.workspaces.close()
        self.copies.close()
        self.sandbox.close()

    def isolation_of(self, tree: str) -> Isolation:
        return self.sandbox.isolation

    def run_trial(self, spec: TrialSpec, stop: Event) -> TrialResult:
        clock = self.context.machine.clock
        began = clock()
        result = TrialResult(self.isolation_of(spec.tree), time.time_ns() // 1_000_000)
        task = msgspec.json.decode(self.context.source.read(spec.task.content), type=Task)
        if self.context.plan.suites[spec.task.suite].seeds:
            task = msgspec.structs.replace(task, input=str(spec.seed))
        with scratch_folder("rsis-trial-") as scratch:
            result.files = new_scratch_folder("rsis-output-")
            trial = RunningTrial(self.context, self.sandbox, spec, task, result, scratch, stop)
            try:
                if spec.stored:
                    self._restore(trial, spec.stored)
                else:
                    self._run(trial)
                result.elapsed_ms = round((clock() - began) * 1000)
                if result.ungraded and not result.faults and spec.against != "later":
                    self._grade(trial)
            except SetupFailed as failed:
                blame.note_failed_setup(result, failed.ended)
            except OSError as error:
                blame.note_own_error(result, error)
        if not result.ungraded:  # or a verifier that hangs would make the harness seem slow
            result.elapsed_ms = round((clock() - began) * 1000)
        return result

    def _run(self, trial: RunningTrial) -> None:
        if lack := shortage():
            trial.result.faults.append(Fault("sandbox", lack))
        elif trial.spec.task.files:
            from rsistore.trials.harbor.trial import run_harbor_task

            with trial.watched():
                run_harbor_task(trial, self.copies)
        else:
            with self.copies.laid_out(trial.spec.tree, trial.harness, trial.stop) as layout, trial.watched():
                run_row = partial(_run_row, trial, layout, self.workspaces)
                run_beside_environment(trial, run_row) if trial.suite.environment else run_row(None)
            trial.result.ungraded = blame.has_something_to_grade(trial.result)

    def _restore(self, trial: RunningTrial, stored: Receipt) -> None:
        trial.result.ungraded = True
        try:
            restore_output(self.context, stored, trial.result)
        except Refused as absent:
            trial.verifier_failed(f"cannot be given the stored output: {absent.message}")

    def _grade(self, trial: RunningTrial) -> None:
        spec, result, function = trial.spec, trial.result, self._verifiers.get(trial.spec.task.suite)
        # A built-in verifier of text needs nothing outside, so one receipt holds the output and its grade.
        if function and function.is_built_in and trial.suite.verifier != TESTS_VERIFIER:
            grade(trial, function, self.workspaces)
        else:
            if spec.keep:
                spec.keep(result)
            with self.context.machine.watching() as conditions:
                grade(trial, function, self.workspaces)
            blame.note_grading(result, conditions)
        result.ungraded = result.reward is None


def _run_row(
    trial: RunningTrial, layout: HarnessLayout, workspaces: WorkspaceCopies, environment: Address | None
) -> None:
    settings = trial.context.plan.harness
    with trial.gateway() as access:
        command = Command(
            settings.run,
            trial.harness,
            float(settings.timeout),
            stdin=trial.task.input.encode(),
            env=trial.variables,
            output=trial.result.files,
            readable=layout.readable,
            base=layout.base,
            access=access,
            environment=environment,
        )
        trial.note_exit(run_harness(trial, workspaces, command))
