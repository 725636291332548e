"""From `[harness]` to a sandbox. Each kind is imported only when it is used."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from rsistore.records.settings import HarnessSettings
from rsistore.sandboxes.base import Sandbox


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
    match settings.sandbox:
        case "process":
            from rsistore.sandboxes.process import ProcessSandbox

            return ProcessSandbox(environ)
        case "bwrap":
            from rsistore.sandboxes.bubblewrap import BubblewrapSandbox

            return BubblewrapSandbox(settings, environ, hidden, root)
        case "docker":
            from rsistore.sandboxes.docker.sandbox import DockerSandbox

            return DockerSandbox(settings, images, environ, owner, hidden, root)
        case _:
            from rsistore.sandboxes.harbor import HarborSandbox

            return HarborSandbox(environ, owner)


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
