"""Naming, filtering, searching and sorting a question's tasks."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from rsistore.config.text import quoted
from rsistore.errors import BadInput
from rsistore.ledger.reader import History
from rsistore.queries.browsing.trial_texts import conversation_of, texts_of
from rsistore.queries.evidence import EvidenceTrial, TaskResult
from rsistore.queries.labels import LabelledTrial, label_of
from rsistore.queries.texts import TaskText, task_text
from rsistore.queries.visibility import stored_bytes
from rsistore.queries.wording import paths_text
from rsistore.records.base import DOLLAR
from rsistore.records.plans import suite_of
from rsistore.records.trials import Receipt
from rsistore.store.objects import Store

_SHORT_ID = re.compile("[0-9a-f]{7,}")


class TaskCost(NamedTuple):
    """The mean of the candidate's trials. None is unknown."""

    usd: float | None
    tokens: float | None
    seconds: float


class TaskQuery(NamedTuple):
    """Which tasks to list. `show` is a key of FILTERS, and `sort` one of ORDERS."""

    show: str = "all"
    suite: str = ""
    search: str = ""
    sort: str = "change"


class TaskRow(NamedTuple):
    """`output` and `label` are those of the candidate's trial."""

    result: TaskResult
    name: str
    text: TaskText
    output: str
    cost: TaskCost
    label: LabelledTrial | None


def cost_of_task(task: TaskResult) -> TaskCost:
    def mean(values: Iterable[float | None]) -> float | None:
        known = [value for value in values if value is not None]
        return fmean(known) if known else None

    receipts = [after.receipt for _, after in task.runs]
    seconds = fmean(receipt.elapsed_ms for receipt in receipts) / 1000
    return TaskCost(mean(map(usd_of_trial, receipts)), mean(map(tokens_of_trial, receipts)), seconds)


def usd_of_trial(receipt: Receipt) -> float | None:
    usage = receipt.usage
    return None if not usage or usage.nano_usd is None else usage.nano_usd / DOLLAR


def tokens_of_trial(receipt: Receipt) -> int | None:
    usage = receipt.usage
    if not usage or usage.input_tokens is None or usage.output_tokens is None:
        return None
    return usage.input_tokens + usage.output_tokens


def _trials_of(task: TaskResult) -> Iterator[EvidenceTrial]:
    return (trial for run in task.runs for trial in run if trial)


def _has_error(trial: EvidenceTrial) -> bool:
    return trial.outcome.kind not in ("scored", "ungraded") or trial.receipt.ending != "exited"


def _by_change(task: TaskResult) -> tuple[float, ...]:
    """Losses, then wins, and then the rest from the lowest score up."""
    rank = ("lost", "won").index(task.change) if task.change in ("lost", "won") else 2
    return rank, -abs((task.after or 0) - (task.before or 0)) if rank < 2 else task.after or 0


FILTERS: dict[str, Callable[[TaskResult], bool]] = {
    "all": lambda task: True,
    "lost": lambda task: task.change == "lost",
    "won": lambda task: task.change == "won",
    "tied": lambda task: task.change == "tied",
    "failed": lambda task: task.after is not None and task.after < 1,
    "errors": lambda task: any(map(_has_error, _trials_of(task))),
}

ORDERS: dict[str, Callable[[TaskResult], tuple[float | str, ...]]] = {
    "change": _by_change,
    "name": lambda task: (suite_of(task.name), len(task.name), task.name),
    "score": lambda task: (task.after or 0,),
    "cost": lambda task: tuple(-(amount or 0) for amount in cost_of_task(task)),
    "time": lambda task: (-cost_of_task(task).seconds,),
}


def matching_tasks(store: Store, tasks: Sequence[TaskResult], query: TaskQuery) -> list[TaskResult]:
    """Those of the query's suite that hold its text, in its order. `show` is left for the caller to count."""
    wanted = query.search.strip().casefold()
    found = (task for task in tasks if query.suite in ("", suite_of(task.name)))
    if wanted:
        found = (task for task in found if any(wanted in text.casefold() for text in _texts(store, task)))
    return sorted(found, key=ORDERS[query.sort])


def task_row(history: History, task: TaskResult) -> TaskRow:
    trial = task.trials[1]
    text, output = (
        task_text(history.store, trial.receipt.task),
        stored_bytes(history.store, trial.receipt.output),
    )
    return TaskRow(
        task, shown_name(task.name, text), text, output.text, cost_of_task(task), label_of(history, trial.id)
    )


def shown_name(name: str, text: TaskText) -> str:
    """A holdout task has a digest for a name, until its text is there to give its own."""
    return (f"{suite_of(name)}/{text.id}" if text.id else name)[:100]


def named_tasks(typed: str, names: Collection[str]) -> list[str]:
    """By `suite/id`, or else by `id`, which several suites may share. A commit's id may be cut short."""
    ids = {name: name.partition("/")[2] for name in names}
    if found := [typed] if typed in names else [name for name in names if ids[name] == typed]:
        return found
    return [name for name in names if ids[name].startswith(typed)] if _SHORT_ID.fullmatch(typed) else []


def unknown_task(typed: str, names: Collection[str], none: str) -> BadInput:
    """`none` says where it was looked for, as in "no train task"."""
    has_suite = typed.partition("/")[0] in map(suite_of, names)
    known = names if has_suite else dict.fromkeys(name.partition("/")[2] for name in names)
    return BadInput("usage", f"{none} is named {quoted(typed)}", near_names(typed, known))


def near_names(typed: str, known: Collection[str]) -> str:
    from difflib import get_close_matches

    by_case = {name.casefold(): name for name in known}
    if near := get_close_matches(typed[:100].casefold(), by_case):
        return f"did you mean {' or '.join(f'`{by_case[name]}`' for name in near)}?"
    return f"the names are {paths_text(list(known))}" if known else "see `rsis log`"


def _texts(store: Store, task: TaskResult) -> Iterator[str]:
    text = task_text(store, task.trials[1].receipt.task)
    yield from (shown_name(task.name, text), text.input or "", text.target or "")
    for trial in _trials_of(task):
        yield from texts_of(store, trial.receipt).values()
    for trial in _trials_of(task):
        yield from (
            f"{part.name} {part.text}"
            for turn in conversation_of(store, trial.receipt)
            for part in turn.parts
        )
