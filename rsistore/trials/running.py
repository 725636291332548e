"""One trial while it runs: what it was given, and its result so far."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

import msgspec

from rsistore.records.plans import Suite, Task
from rsistore.records.snapshots import Tree
from rsistore.records.trials import Fault
from rsistore.sandboxes.base import Exit, GatewayAccess, Sandbox
from rsistore.trials.base import TrialContext, TrialResult, TrialSpec

if TYPE_CHECKING:
    from rsistore.gateway.server import Calls

_LOST_SHARE = 0.1  # of a trial's time, above which its timeout is the provider's doing


@dataclass(frozen=True)
class RunningTrial:
    context: TrialContext
    sandbox: Sandbox
    spec: TrialSpec
    task: Task
    result: TrialResult
    scratch: Path
    stop: Event

    @property
    def suite(self) -> Suite:
        return self.context.plan.suites[self.spec.task.suite]

    @property
    def harness(self) -> Path:
        """The trial's own copy of the harness."""
        return self.scratch / "harness"

    @property
    def variables(self) -> dict[str, str]:
        return {**self.context.passed, "RSIS_TASK_ID": self.task.id, "RSIS_SEED": str(self.spec.seed)}

    @contextmanager
    def gateway(self) -> Iterator[GatewayAccess | None]:
        """The harness's access to its model. Call `note_exit` before leaving."""
        plan, source = self.context.plan, self.context.source
        if plan.model is None:
            yield None
            return
        prompt = None
        if name := plan.model.prompt_file:
            if file := source.get(self.spec.tree, Tree).files.get(name):
                prompt = source.read(file.blob).decode(errors="replace")
            else:
                self.result.faults.append(Fault("plumbing", f"the harness has no {name}"))
        session, access = self.context.models.open(plan.model, "harness", prompt)
        try:
            yield access
        finally:
            note_calls(self.result, session.close(), float(plan.harness.timeout))

    def note_exit(self, ended: Exit) -> None:
        result = self.result
        result.ending, result.exit_code = ended.ending, ended.code
        result.output, result.stderr = ended.stdout, ended.stderr
        if ended.fault:
            result.faults.append(Fault("sandbox", ended.fault))

    def verifier_failed(self, how: str) -> None:
        self.result.faults.append(Fault("verifier", f"the verifier {how}"))


def note_calls(result: TrialResult, calls: "Calls", timeout: float) -> None:
    """Put what the gateway saw of a harness into its result."""
    from rsistore.gateway.session import PROMPT_UNSENT

    result.usage, result.trajectory = calls.usage, msgspec.json.encode(calls.trajectory)
    errors = [call.error for call in calls.trajectory.calls if call.error]
    if errors and (calls.provider_failed or result.ending == "crashed"):
        result.feedback = errors[-1]  # a harness seldom prints the provider's reason
    if calls.stopped or result.ending == "interrupted":
        result.ending, result.stopped = "interrupted", calls.stopped
    elif calls.provider_failed:
        result.faults.append(Fault("provider", calls.failure or "a model call failed or hung"))
    elif result.ending == "timeout" and calls.lost_ms > timeout * 1000 * _LOST_SHARE:
        result.faults.append(Fault("provider", "waiting for the provider took the trial's time"))
    else:
        # A harness that crashed before its first call had no chance to send the prompt.
        result.faults.extend(
            f for f in calls.faults if result.ending == "exited" or f.detail != PROMPT_UNSENT
        )
        if calls.token_limit:
            result.ending = "token_limit"
