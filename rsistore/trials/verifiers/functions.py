"""A verifier that is a function `(output, task, **settings)`: built in, from a package, or from the API."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, SupportsFloat

import msgspec

from rsistore.config.extensions import Extension
from rsistore.errors import BadInput, last_line
from rsistore.records import plans
from rsistore.sandboxes.base import Exit
from rsistore.trials.verifiers.metrics import metrics_in

PLUGIN_SECONDS = 60

_tried: list[Extension] = []  # the plan is checked again in every round, and a verifier may be slow


@dataclass(frozen=True, kw_only=True)
class Task:
    """What a verifier function is given. `target` is text, unless the row's is a list or a dict."""

    id: str
    input: str
    target: Any
    metadata: dict[str, Any]
    state: Path | None = None  # the folder with the final state of the suite's environment


def printed_grade(value: object) -> bytes:
    """A verifier returns a reward, (reward, feedback), or a dict with the keys that a command prints."""
    metrics = None
    if isinstance(value, Mapping) and "reward" in value:
        metrics = metrics_in(value.get("metrics"))
        value = value["reward"], value.get("feedback")
    reward, feedback = value if isinstance(value, tuple) else (value, None)
    if not isinstance(reward, SupportsFloat):
        forms = 'a number, a bool or (number, feedback), or else {"reward": number, "metrics": {…}}'
        raise TypeError(f"a verifier returns {forms}, not {reward!r:.60}")
    if feedback is None and not metrics:
        return repr(float(reward)).encode()
    text = None if feedback is None else str(feedback)
    return msgspec.json.encode({"reward": float(reward), "feedback": text, "metrics": metrics})


def call_verifier(
    verifier: Extension, output: str, task: plans.Task, stopped: Callable[[], bool], state: Path | None = None
) -> Exit:
    """It ends as a verifier's command would, with its grade as the output."""
    if verifier.is_built_in and task.target_alias:
        task = msgspec.structs.replace(task, target=[task.target, task.target_alias])
    called = partial(verifier.target, output, _shown(task, state), **verifier.settings)
    if not verifier.is_built_in:
        from rsistore.trials.calling import call

        return call(called, printed_grade, PLUGIN_SECONDS, stopped)
    try:  # ours keep their own time limits, and so need no thread
        return Exit("exited", 0, printed_grade(called()), b"", 0)
    except (TimeoutError, ChildProcessError) as error:
        return Exit("not_run", None, b"", b"", 0, str(error))


def check_verifier(
    verifier: Extension, tasks: Sequence[plans.Task], source: str, *, needs_state: bool = False
) -> None:
    """Finds a missing target or a wrong setting before a trial is paid for. Train tasks come first."""
    if check_settings := getattr(verifier.target, "check_settings", None):
        check_settings(**verifier.settings)
    if target_fault := getattr(verifier.target, "target_fault", None):
        for task in tasks:
            if fault := target_fault(task.target):
                hint = f'{verifier.title} needs one; `columns = {{ target = "…" }}` names its column'
                raise BadInput("tasks", f"{source}: task {task.id} {fault}", hint)
    if tasks and not (verifier.is_built_in or needs_state) and verifier not in _tried:
        answer = tasks[0].target if isinstance(tasks[0].target, str) else ""
        ended = call_verifier(verifier, answer, tasks[0], bool)
        if ended.ending != "exited":
            cause = last_line(ended.stderr.decode(errors="replace"))[:300] or ended.ending
            hint = "check its settings; a verifier must give a score to any text"
            raise BadInput("plugin", f"{verifier.title} failed on task {tasks[0].id}: {cause}", hint)
        _tried.append(verifier)


def _shown(task: plans.Task, state: Path | None) -> Task:
    return Task(id=task.id, input=task.input, target=task.target, metadata=task.metadata, state=state)
