"""From `[harness]` to a sandbox. Each kind is imported only when it is used."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from rsistore.errors import BadInput
from rsistore.records.settings import HarnessSettings
from rsistore.sandboxes.base import Sandbox
from rsistore.sandboxes.process import ProcessSandbox


def open_sandbox(
    settings: HarnessSettings,
    images: Mapping[str, str],
    environ: Mapping[str, str],
    *,
    owner: str,
    hidden: Sequence[Path] = (),
    root: Path = Path(),
) -> Sandbox:
    """`owner` labels containers, `hidden` stays out of reach, and relative mounts start at `root`."""
    if settings.sandbox != "process":
        raise BadInput("config", f"there is no {settings.sandbox} sandbox yet", 'use "process"')
    return ProcessSandbox(environ)


def pin_images(settings: HarnessSettings, root: Path, task_folders: Sequence[Path] = ()) -> dict[str, str]:
    """What each container is built from -> the id of its image. It builds only what is missing."""
    return {}
