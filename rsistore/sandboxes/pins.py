"""Checks that a sandbox can run a plan's tasks, and says which images that takes."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rsistore.config.harbor import TaskConfig, read_config
from rsistore.errors import BadInput
from rsistore.records.base import record_id
from rsistore.records.settings import HarnessSettings
from rsistore.sandboxes.base import HARNESS_IMAGE
from rsistore.store.folders import Selection, find_files, is_litter
from rsistore.store.snapshots import hash_tree


class WantedImage(NamedTuple):
    key: str  # in Plan.images
    source: str | Path  # an image's name, or a Dockerfile
    build_timeout: float | None = None


def agent_key(files: str) -> str:
    """A task is named by the id of its tree, which gives away nothing of a sealed one."""
    return f"task:{files}"


def verifier_key(files: str) -> str:
    return f"verifier:{files}"


def wanted_images(settings: HarnessSettings, root: Path, task_folders: Sequence[Path]) -> list[WantedImage]:
    wanted = [image for folder in task_folders for image in _task_images(settings, folder)]
    if settings.sandbox != "docker":
        return []
    if settings.image:
        return [WantedImage(HARNESS_IMAGE, settings.image), *wanted]
    if settings.dockerfile:
        return [WantedImage(HARNESS_IMAGE, _dockerfile(root, settings.dockerfile)), *wanted]
    if settings.setup or not task_folders:
        raise no_harness_image()
    return wanted


def no_harness_image() -> BadInput:
    message = "the `docker` sandbox needs an image for row tasks, setup commands, verifiers and proposers"
    return BadInput("config", message, 'set `harness.image = "python:3.13-slim"`, or `harness.dockerfile`')


def _dockerfile(root: Path, name: str) -> Path:
    path = root / os.path.expanduser(name)
    path = path / "Dockerfile" if path.is_dir() else path
    if not path.is_file():
        raise BadInput("config", f"`harness.dockerfile`: there is no {path}", "give its path from rsis.toml")
    if root.resolve().is_relative_to(path.parent.resolve()):
        message = (
            f"`harness.dockerfile`: the build of {name} could copy the tasks and the store into the image"
        )
        raise BadInput("config", message, "move it to a folder of its own, such as image/Dockerfile")
    return path


def _task_images(settings: HarnessSettings, folder: Path) -> Iterator[WantedImage]:
    config = read_config(folder)
    _check_task(settings, folder, config)
    files = find_files(folder, Selection(hint="make the task smaller", skip_litter=True))
    native = settings.sandbox == "docker"
    # Images are built from the folder itself. All else comes from its snapshot, which omits some names.
    copied = ["tests", "steps"] + ["environment"] * (config.uploads_environment(folder) or not native)
    for path in (path for part in copied for path in sorted((folder / part).rglob("*"))):
        name = path.relative_to(folder).as_posix()
        if path.is_file() and name not in files and "__pycache__" not in path.parts and not is_litter(name):
            hint = "a snapshot omits .git, .env* and virtual environments; keep it under another name"
            raise BadInput("tasks", f"{path} would not reach the task's container", hint)
    if native:
        tree = record_id(hash_tree(files))
        yield WantedImage(agent_key(tree), config.agent_image(folder), config.environment.build_timeout_sec)
        if image := config.verifier_image(folder):
            yield WantedImage(verifier_key(tree), image, config.verifier_environment.build_timeout_sec)


def _check_task(settings: HarnessSettings, folder: Path, config: TaskConfig) -> None:
    if settings.sandbox not in ("docker", "harbor"):
        message = f"{folder} is a Harbor task, which runs in a container and not in `{settings.sandbox}`"
        raise BadInput("config", message, 'set `harness.sandbox = "docker"`')
    if settings.sandbox == "docker" and (needs := list(config.beyond_native(folder))):
        message = f"{folder} needs {' and '.join(needs)}, which the `docker` sandbox does not offer"
        raise BadInput("tasks", message, 'set `harness.sandbox = "harbor"` to use the Harbor runner')
    if missing := sorted(config.host_variables() - set(settings.env)):
        message = f"{folder} asks for the host's {', '.join(missing)}"
        raise BadInput("tasks", message, "if you trust the task with it, list the name in `harness.env`")
