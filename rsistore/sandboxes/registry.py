"""From `[harness]` to a sandbox. Each kind is imported only when it is used."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from threading import Event
from typing import NamedTuple

from msgspec.structs import replace

from rsistore.config.extensions import SANDBOXES, Extension
from rsistore.errors import BadInput
from rsistore.records.settings import HarnessSettings
from rsistore.records.trials import Isolation
from rsistore.sandboxes.base import Command, Exit, Sandbox, SandboxContext


def open_sandbox(context: SandboxContext) -> Sandbox:
    name = context.harness.sandbox
    extension = SANDBOXES.load(name, context.harness.plugin)
    sandbox: Sandbox = extension(context)
    if extension.is_built_in:
        return sandbox
    with extension.failures_named():
        return _PluginSandbox(extension, sandbox, replace(sandbox.isolation, sandbox=name))


def confines(harness: HarnessSettings) -> bool:
    return getattr(SANDBOXES.load(harness.sandbox, harness.plugin).target, "confines", False)


class _PluginSandbox(NamedTuple):
    """An exception in a package's sandbox is a fault of the sandbox, and never a harness's score."""

    extension: Extension
    inner: Sandbox
    isolation: Isolation

    def execute(self, command: Command, stop: Event) -> Exit:
        started = time.monotonic()
        try:
            with self.extension.failures_named():
                return Exit(*self.inner.execute(command, stop))
        except BadInput as error:
            return Exit.failed(error.message, started)

    def close(self) -> None:
        with self.extension.failures_named():
            self.inner.close()


def pin_images(
    settings: HarnessSettings,
    root: Path,
    task_folders: Sequence[Path] = (),
    *,
    environ: Mapping[str, str] = os.environ,
    on_image: Callable[[str], object] = lambda name: None,
) -> dict[str, str]:
    """Plan.images. It builds or pulls what is missing, and refuses tasks that the sandbox cannot run."""
    if settings.sandbox != "docker" and not task_folders:
        return {}
    from rsistore.sandboxes.pins import wanted_images

    if not (wanted := wanted_images(settings, root, task_folders)):
        return {}
    from rsistore.sandboxes.docker import engine, images

    pinned = {}
    with closing(engine.connect(environ)) as api, engine.needing_engine():
        for key, source, timeout in wanted:
            if isinstance(source, Path):
                pinned[key] = images.find_or_build(api, source, timeout, environ, on_image)
            else:
                pinned[key] = images.find_or_pull(api, source, on_image)
    return pinned
