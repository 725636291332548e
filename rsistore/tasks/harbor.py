"""Tasks that are folders in Harbor's format: instruction.md, task.toml, environment/ and tests/."""

import re
from collections.abc import Iterator
from pathlib import Path

from rsistore import limits
from rsistore.config.harbor import TASK_FILE, TaskConfig, read_config
from rsistore.config.text import read_text
from rsistore.errors import BadInput
from rsistore.records.plans import Task

_INSTRUCTION = "instruction.md"
_DEEPEST = 4
_LAYOUT = f"a task is a folder with {TASK_FILE}, {_INSTRUCTION}, environment/ and tests/test.sh"
# Benchmarks head their files with a marker that is to stay out of training data, and so out of prompts.
_CANARY = re.compile(r"<!--.*canary.*-->|#.*canary.*", re.IGNORECASE)


def read_task_folders(path: Path) -> list[tuple[Task, Path]]:
    """The tasks at or below `path`. A task's id is its folder's path from there."""
    tasks = []
    for folder in _task_folders(path, _DEEPEST):
        name = path.resolve().name if folder == path else folder.relative_to(path).as_posix()
        tasks.append((_read_task(name, folder), folder))
        if len(tasks) > limits.SUITE_TASKS:
            raise BadInput("too_large", f"{path} has more than {limits.SUITE_TASKS:,} tasks", "split it up")
    if not tasks:
        raise BadInput("tasks", f"there is no Harbor task in {path}", _LAYOUT)
    return tasks


def _task_folders(folder: Path, depth: int) -> Iterator[Path]:
    if (folder / TASK_FILE).is_file():
        yield folder
    elif (folder / _INSTRUCTION).is_file():
        raise BadInput("tasks", f"{folder} has no {TASK_FILE}", f"{_LAYOUT}; an empty {TASK_FILE} will do")
    elif depth:
        for child in sorted(folder.iterdir()):
            if child.is_dir() and not child.name.startswith((".", "__MACOSX")):
                yield from _task_folders(child, depth - 1)


def _read_task(name: str, folder: Path) -> Task:
    if not name.isprintable():
        raise BadInput("tasks", f"the task folder {name!a} has an unprintable name", "rename it")
    config = read_config(folder)
    _require_parts(folder, config)
    parts = [folder / "steps" / step.name for step in config.steps] or [folder]
    instruction = "\n\n".join(_instruction(part / _INSTRUCTION) for part in parts)
    metadata = {key: value for key, value in config.metadata.items() if isinstance(value, str)}
    return Task(name, instruction, metadata=metadata)


def _require_parts(folder: Path, config: TaskConfig) -> None:
    if any(config.beyond_native(folder)):
        return  # Harbor knows the other layouts, and checks them itself
    script = None if config.verifier_image(folder) else folder / "tests" / "test.sh"
    for part in (config.agent_image(folder), script):
        if isinstance(part, Path) and not part.is_file():
            raise BadInput("tasks", f"{folder} has no {part.relative_to(folder)}", _LAYOUT)


def _instruction(path: Path) -> str:
    lines = re.split(r"\r\n?|\n", read_text(path, limits.ROW_BYTES))
    while lines and _CANARY.fullmatch(lines[0].strip()):
        del lines[0]
    first = next((number for number, line in enumerate(lines) if line.strip()), None)
    if first is None:
        raise BadInput("tasks", f"{path} is empty", "write what the agent is to do")
    return "\n".join(lines[first:])
