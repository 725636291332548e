"""The `process` sandbox: a clean environment and a certain end, but no confinement."""

import os
import signal
from functools import partial
from threading import Event

from rsistore.records.trials import Isolation
from rsistore.sandboxes.base import Command, Exit, SandboxContext, home_variables, inherited
from rsistore.sandboxes.supervisor_pool import SupervisorPool, signal_group
from rsistore.store.scratch import scratch_folder


class ProcessSandbox:
    isolation = Isolation("process")

    def __init__(self, context: SandboxContext) -> None:
        self._inherited = {"PATH": os.defpath, **inherited(context.environ)}
        self._fresh_home = context.harness.home == "fresh"
        self._supervisors = SupervisorPool()

    def execute(self, command: Command, stop: Event) -> Exit:
        def started_as(pid: int) -> None:
            if command.service:
                command.service.terminate = partial(signal_group, pid, signal.SIGTERM)

        with scratch_folder() as scratch:
            own = {"TMPDIR": str(scratch)}
            # What a setup command installs may link to its HOME, which must then outlast it.
            if self._fresh_home and not command.needs_network:
                for name in ("tmp", "home/.cache"):
                    (scratch / name).mkdir(parents=True)
                own = {"TMPDIR": str(scratch / "tmp"), **home_variables(str(scratch / "home"))}
            return self._supervisors.run(
                ["/bin/sh", "-c", command.run],
                folder=command.folder,
                env={**self._inherited, **own, **command.variables()},
                timeout=command.timeout,
                should_stop=stop.is_set,
                stdin=command.stdin,
                started_as=started_as,
            )

    def close(self) -> None:
        self._supervisors.close()
