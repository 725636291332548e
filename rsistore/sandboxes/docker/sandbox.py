"""The `docker` sandbox: a fresh container for each command."""

import contextlib
import os
import sys
import time
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from threading import Event

from docker.types import DriverConfig, Mount

from rsistore.records.trials import Isolation
from rsistore.sandboxes import mounts, overlays
from rsistore.sandboxes.base import (
    CONFINED_HOME,
    HARNESS_IMAGE,
    Command,
    Exit,
    SandboxContext,
    home_variables,
)
from rsistore.sandboxes.docker import engine
from rsistore.sandboxes.docker.containers import ROOT, Container, ContainerSpec, fresh_container
from rsistore.sandboxes.docker.sidecars import Sidecars
from rsistore.sandboxes.pins import no_harness_image
from rsistore.store.scratch import scratch_folder


class DockerSandbox:
    confines = overlays = True

    def __init__(self, context: SandboxContext) -> None:
        settings, images, hidden, owner = context.harness, context.images, context.hidden, context.owner
        self.settings = settings
        self.images = images
        self.isolation = Isolation("docker", True, settings.network or "none", images.get(HARNESS_IMAGE))
        self._hidden = hidden
        self._requested = mounts.requested(settings.mounts, context.root, hidden)
        self._labels = engine.labels(owner)
        self._api = engine.connect(context.environ)
        with engine.needing_engine():
            engine.remove_leftovers(self._api, owner)
            about = self._api.info()
        self._cpus = float(about["NCPU"])
        # Files that the command writes are to be the user's own, whom a rootless engine calls root.
        rootless = "name=rootless" in (about.get("SecurityOptions") or ())
        self._user = ROOT if rootless else f"{os.getuid()}:{os.getgid()}"
        # Other engines run in a namespace or a virtual machine, whose network is what they call the host's.
        is_native = (
            sys.platform == "linux" and not rootless and "Docker Desktop" not in about["OperatingSystem"]
        )
        self._open_network = "host" if is_native else "bridge"
        self.sidecars = Sidecars(self._api, self._labels)

    def execute(self, command: Command, stop: Event) -> Exit:
        if not self.isolation.image:
            raise no_harness_image()
        started = time.monotonic()
        if stop.is_set():
            return Exit("interrupted", None, b"", b"", 0)
        is_connected = command.needs_network or self.isolation.network == "host"
        try:
            with contextlib.ExitStack() as stack:
                folders = [*self.read_only(command.readable), *_writable(command, stack)]
                home = {} if self._user.startswith(ROOT) else {"HOME": "/tmp"}
                if self.settings.home == "fresh":
                    ((own := stack.enter_context(scratch_folder())) / ".cache").mkdir()
                    folders.append(Mount(CONFINED_HOME, str(own), type="bind"))
                    home = home_variables(CONFINED_HOME)
                spec = ContainerSpec(
                    self.isolation.image,
                    network=self._open_network if is_connected else "none",
                    memory_mb=self.settings.memory_mb,
                    processes=self.settings.processes,
                    cpus=self.available_cpus(self.settings.cpus),
                    mounts=folders,
                    env={"TMPDIR": "/tmp"} | home,
                    folder=str(command.place),
                    user=self._user,
                )
                container = stack.enter_context(self.container(spec))
                if command.service:
                    command.service.terminate = container.terminate_processes
                if spec.network != "host":
                    for what, address in command.reachable.items():
                        stack.enter_context(self.sidecars.bring_in(container.id, what, address))
                    if command.service:
                        stack.enter_context(self.sidecars.bring_out(container.id, command.service.address))
                return container.run(
                    ["sh", "-c", command.run],
                    timeout=command.timeout,
                    stop=stop,
                    stdin=command.stdin,
                    env=command.variables(container.variables() if command.reachable else None),
                )
        except engine.FAILURES as error:
            return Exit.failed(f"Docker failed: {engine.explain(error)}", started)

    def close(self) -> None:
        self._api.close()

    def container(self, spec: ContainerSpec) -> contextlib.AbstractContextManager[Container]:
        return fresh_container(self._api, spec, self._labels)

    def available_cpus(self, wanted: float | Decimal | None) -> float | None:
        """The engine refuses a limit above what it has."""
        return min(float(wanted), self._cpus) if wanted else None

    def read_only(self, readable: Sequence[Path]) -> Iterator[Mount]:
        """These and `harness.mounts`, each at its own path, with what is hidden in them covered."""
        shown = sorted({*self._requested, *(path.absolute() for path in readable)})
        for path in shown:
            yield Mount(str(path), str(path), type="bind", read_only=True)
        for path in mounts.masks(shown, self._hidden):
            if path.is_dir():
                yield Mount(str(path), None, type="tmpfs")
            else:
                yield Mount(str(path), os.devnull, type="bind", read_only=True)


def _writable(command: Command, stack: contextlib.ExitStack) -> Iterator[Mount]:
    yield from (Mount(str(folder), str(folder), type="bind") for folder in command.writable.values())
    if command.base:
        options = stack.enter_context(overlays.mount_options(command.base, command.folder))
        driver = DriverConfig("local", {"type": "overlay", "device": "overlay", "o": options})
        # A volume with no name is removed with its container.
        yield Mount(str(command.place), None, no_copy=True, driver_config=driver)
    else:
        yield Mount(str(command.place), str(command.place), type="bind")
