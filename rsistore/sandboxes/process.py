"""The `process` sandbox: a clean environment and a certain end, but no confinement."""

import os
from threading import Event

from rsistore.records.trials import Isolation
from rsistore.sandboxes.base import Command, Exit, SandboxContext, inherited
from rsistore.sandboxes.supervisor_pool import SupervisorPool
from rsistore.store.scratch import scratch_folder


class ProcessSandbox:
    isolation = Isolation("process")

    def __init__(self, context: SandboxContext) -> None:
        self._inherited = {"PATH": os.defpath, **inherited(context.environ)}
        self._supervisors = SupervisorPool()

    def execute(self, command: Command, stop: Event) -> Exit:
        with scratch_folder() as scratch:
            return self._supervisors.run(
                ["/bin/sh", "-c", command.run],
                folder=command.folder,
                env={**self._inherited, "TMPDIR": str(scratch), **command.variables()},
                timeout=command.timeout,
                should_stop=stop.is_set,
                stdin=command.stdin,
            )

    def close(self) -> None:
        self._supervisors.close()
