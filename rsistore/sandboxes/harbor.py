"""The `harbor` sandbox: Harbor's own program runs each task, and other commands run on the host."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from threading import Event, Thread

from rsistore.errors import Stopped
from rsistore.records.trials import Isolation
from rsistore.sandboxes.base import Command, Exit, GatewayAccess, SandboxContext
from rsistore.sandboxes.docker import engine
from rsistore.sandboxes.docker.sidecars import Sidecars
from rsistore.sandboxes.process import ProcessSandbox

AGENT = "rsis_agent:Harness"
_CLEANUP_SECONDS = 120


class HarborSandbox(ProcessSandbox):
    """It is not called confined, since the agent's class, which may be the harness's, runs on the host."""

    isolation = Isolation("harbor")

    def __init__(self, context: SandboxContext) -> None:
        super().__init__(context)
        environ = context.environ
        search_path = os.pathsep.join([environ.get("PATH", os.defpath), str(Path(sys.executable).parent)])
        if not (program := shutil.which("harbor", path=search_path)):
            hint = "run `uv tool install harbor` or, under Python 3.12 or later, install rsistore[harbor]"
            raise Stopped("sandbox", "the Harbor runner needs `harbor`, which is not on PATH", hint)
        self._program = os.path.abspath(program)
        self._environ = environ
        self._owner = context.owner

    def run_harbor(self, command: Command, scratch: Path, stop: Event) -> Exit:
        """`command.run` holds Harbor's arguments. `scratch` holds the folder for its jobs."""
        modules, pending = scratch / "modules", scratch / "gateway-pending"
        modules.mkdir()
        shutil.copy(Path(__file__).with_name("harbor_agent.py"), modules / "rsis_agent.py")
        variables = {
            **self._inherited,
            **{name: value for name, value in self._environ.items() if name.startswith("DOCKER_")},
            **command.variables(),
            "HARBOR_TELEMETRY": "0",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",  # or each trial starts with a download
            "PYTHONPATH": os.pathsep.join([str(modules), str(command.folder)]),
            "RSIS_GATEWAY_PENDING": str(pending),
            "RSIS_PASSED": " ".join(
                [*command.env, *(command.access.variables(command.env) if command.access else ())]
            ),
        }
        with self._connecting(command.access, scratch, pending) as faults:
            ended = self._supervisors.run(
                ["/bin/sh", "-c", f'exec "$0" {command.run}', self._program],
                folder=command.folder,
                env=variables,
                timeout=command.timeout,
                should_stop=lambda: stop.is_set() or bool(faults),
                grace=_CLEANUP_SECONDS,
            )
        return ended._replace(ending="not_run", fault=faults[0]) if faults else ended

    @contextlib.contextmanager
    def _connecting(self, access: GatewayAccess | None, scratch: Path, pending: Path) -> Iterator[list[str]]:
        """Brings the gateway into the task's container, if Harbor starts one on this machine."""
        faults: list[str] = []
        if not access:
            yield faults
            return
        done = Event()

        def connect() -> None:
            try:
                with contextlib.closing(engine.connect(self._environ)) as api:
                    while not (container := engine.compose_container(api, "main", scratch)):
                        if done.wait(0.2):
                            return
                    try:
                        with Sidecars(api, engine.labels(self._owner)).bring_in(
                            container, "gateway", access.address
                        ):
                            pending.unlink()
                            done.wait()
                    except engine.FAILURES:
                        # Harbor's own agents do not wait for the gateway, so the trial may be over already.
                        if engine.compose_container(api, "main", scratch) == container:
                            raise
            except Stopped:  # no engine here: the containers are in a cloud, or Harbor will say so
                pending.unlink()
            except engine.FAILURES as error:
                faults.append(f"Docker failed: {engine.explain(error)}")

        pending.touch()
        connector = Thread(target=connect, name="gateway-connector")
        connector.start()
        try:
            yield faults
        finally:
            done.set()
            connector.join()
