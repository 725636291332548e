"""The tasks that a verdict's candidate lost, and the command that shows one."""

from collections.abc import Iterable
from itertools import islice
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from rsistore.errors import last_line
from rsistore.experiment.results import Judgement, TaskScores, lost_names
from rsistore.ledger.reader import History
from rsistore.queries.browsing.task_lists import shown_name
from rsistore.queries.evidence import Evidence, TaskResult
from rsistore.queries.texts import task_text
from rsistore.queries.wording import command_text
from rsistore.records.base import short
from rsistore.records.trials import Decision, Receipt
from rsistore.store.objects import Store

J = TypeVar("J", bound=Judgement)
_MOST_EXAMPLES, _EXAMPLE_CHARACTERS = 5, 200


class LostExample(Struct, frozen=True):
    """A lost task in brief. Each harness has its output, or how it ended and the last line of its error."""

    task: str
    input: str
    target: str
    incumbent: str
    candidate: str


def decided_tasks(history: History, decision_id: str) -> list[TaskResult]:
    """The largest differences first."""
    return Evidence(history, history.store.get(decision_id, Decision).question).tasks()


def task_scores(task: TaskResult) -> TaskScores:
    """The first and the last receipt are the pair that shows the difference best."""
    others = [pair for pair in task.runs if pair != task.trials]
    trials = [task.trials[0], *(pair[0] for pair in others), *(pair[1] for pair in others), task.trials[1]]
    receipts = dict.fromkeys(trial.id for trial in trials if trial)
    return TaskScores(task.name, task.before or 0, task.after or 0, list(receipts))


def name_of(store: Store, task: TaskResult) -> str:
    """An opened holdout's task goes by its own id."""
    is_digest = "/#" in task.name
    return shown_name(task.name, task_text(store, task.trials[1].receipt.task)) if is_digest else task.name


def lost_examples(store: Store, tasks: Iterable[TaskResult]) -> list[LostExample]:
    examples = []
    for task in islice((one for one in tasks if one.change == "lost"), _MOST_EXAMPLES):
        text = task_text(store, task.trials[1].receipt.task)
        said = (_said(store, trial.receipt) if trial else "" for trial in task.trials)
        texts = name_of(store, task), text.input or "", text.target or "", *said
        examples.append(LostExample(*(one.strip()[:_EXAMPLE_CHARACTERS] for one in texts)))
    return examples


def _said(store: Store, receipt: Receipt) -> str:
    if receipt.ending == "exited":
        return store.text(receipt.output)
    error = last_line(store.text(receipt.stderr))
    return receipt.ending.replace("_", " ") + (error and f": {error}")


def with_lost_tasks(history: History, judged: Judgement) -> Judgement:
    """By name only: a coding agent that runs `judge` should not be shown a validation task's text."""
    tasks = decided_tasks(history, judged.decision) if judged.decision else []
    lost = [task_scores(task) for task in tasks if task.change == "lost" and task.before is not None]
    return with_commands_for(None, replace(judged, lost=lost))


def with_commands_for(place: str | None, judged: J) -> J:
    """`place` is the experiment's folder, unless the user's shell is in it."""
    if not judged.decision:
        return judged
    whole, lost = ("show", short(judged.decision)), lost_names(judged)
    return replace(
        judged,
        next=judged.next.replace(command_text(None, *whole), command_text(place, *whole)),
        show=command_text(place, *whole, "--task", lost[0]) if lost else "",
    )
