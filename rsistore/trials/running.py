"""One trial while it runs: what it was given, and its result so far."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from rsistore.errors import Stopped
from rsistore.records.plans import Suite, Task
from rsistore.records.snapshots import Tree
from rsistore.records.trials import Fault
from rsistore.sandboxes.base import Exit, GatewayAccess, Sandbox
from rsistore.trials import blame
from rsistore.trials.base import TrialContext, TrialResult, TrialSpec

if TYPE_CHECKING:
    from rsistore.gateway.server import Calls

_PLAIN_REQUEST_TOKENS = 16  # the shortest reply that every API lets one ask for


@dataclass(frozen=True)
class RunningTrial:
    context: TrialContext
    sandbox: Sandbox
    spec: TrialSpec
    task: Task
    result: TrialResult
    scratch: Path
    stop: Event
    _calls: list["Calls"] = field(default_factory=list)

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

    def case(self, **more: str) -> bytes:
        """The whole task as a line of JSON, for a verifier's command or an environment.

        A shell script may rely on the order of the keys.
        """
        task = self.task
        case = {"id": task.id, "suite": self.spec.task.suite, "input": task.input, "target": task.target}
        return msgspec.json.encode(case | more | {"metadata": task.metadata, "seed": self.spec.seed}) + b"\n"

    @contextmanager
    def gateway(self) -> Iterator[GatewayAccess | None]:
        """The harness's access to its model. Call `note_exit` before leaving."""
        plan, source = self.context.plan, self.context.source
        if plan.model is None:
            yield None
            return
        prompts = []
        for name in sorted({model.prompt_file or "" for model in (plan.model, *plan.roles.values())} - {""}):
            if file := source.get(self.spec.tree, Tree).files.get(name):
                prompts.append(source.read(file.blob).decode(errors="replace"))
            else:
                self.result.faults.append(Fault("plumbing", f"the harness has no {name}"))
        # Joined by a placeholder, so that each is looked for by itself.
        session, access = self.context.models.open(plan.model, "harness", " {} ".join(prompts), plan.roles)
        try:
            yield access
        finally:
            self._calls.append(calls := session.close())
            self.result.usage, self.result.trajectory = calls.usage, msgspec.json.encode(calls.trajectory)
            blame.note_calls(self.result, calls, float(plan.harness.timeout), self._is_plain_request_refused)

    def _is_plain_request_refused(self) -> bool:
        """Some providers call a request invalid when it is the key that has expired."""
        if not (self.spec.compared and (model := self.context.plan.model)):
            return False
        session, _ = self.context.models.open(replace(model, max_tokens=_PLAIN_REQUEST_TOKENS), "harness")
        with closing(session):
            try:
                session.complete([{"role": "user", "content": "1"}], self.stop.is_set)
            except Stopped as stopped:
                return stopped.kind == "request"
        return False

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Around the harness's run. It finds out whether the machine kept the harness from its work."""
        assert self.result.files
        with self.context.machine.watching(self.result.files) as conditions:
            yield
        calls = self._calls[-1] if self._calls else None
        blame.note_machine(self.result, conditions, self.context.machine.signalled, calls)

    def note_exit(self, ended: Exit) -> None:
        blame.note_exit(self.result, ended)

    def verifier_failed(self, how: str) -> None:
        self.result.faults.append(Fault("verifier", f"the verifier {how}"))
