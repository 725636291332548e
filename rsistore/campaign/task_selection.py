"""Which train tasks a run takes: those of some suites, those named, or those that failed last time."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from rsistore.config.text import quoted
from rsistore.errors import BadInput
from rsistore.ledger.reader import History
from rsistore.queries.browsing.task_lists import named_tasks, near_names, unknown_task
from rsistore.queries.evidence import Evidence, TaskResult
from rsistore.records.plans import RUN, Plan, suite_of
from rsistore.records.snapshots import Commit
from rsistore.records.trials import Question


class TaskSelection(NamedTuple):
    """A task must pass each filter that is given. A name in `tasks` is `id` or `suite/id`."""

    failed: bool = False
    suites: Sequence[str] = ()
    tasks: Sequence[str] = ()
    tried: Sequence[str] = ()  # commits that ran before this one and are not its ancestors, the latest first


def selected_tasks(history: History, plan: Plan, commit: str, selection: TaskSelection) -> list[str]:
    for suite in selection.suites:
        _check_suite(plan, suite)
    names = [task.name for task in plan.tasks("train") if task.suite in (selection.suites or plan.suites)]
    if selection.tasks:
        wanted = {name for typed in selection.tasks for name in _named(plan, typed, names)}
        names = [name for name in names if name in wanted]
    if selection.failed:
        failed = _failed_last_time(history, [commit, *selection.tried], names)
        names = [name for name in names if name in failed]
    return names


def _check_suite(plan: Plan, suite: str) -> None:
    if suite not in plan.suites:
        raise BadInput("usage", f"there is no suite {quoted(suite)}", near_names(suite, plan.suites))
    if not plan.suites[suite].train:
        raise BadInput("tasks", f"no task of {suite} is in the train split", "give it a share in `split`")


def _named(plan: Plan, typed: str, names: Collection[str]) -> list[str]:
    """Holdout tasks are not looked at, so nothing here tells a sealed task from one that does not exist."""
    if found := named_tasks(typed, names):
        return found
    if elsewhere := named_tasks(typed, [task.name for task in plan.tasks("train")]):
        hint = f"leave out `--suite`, or add `--suite {suite_of(elsewhere[0])}`"
        raise BadInput("usage", f"{elsewhere[0]} is in none of the suites that were given", hint)
    if unseen := named_tasks(typed, [task.name for task in plan.tasks("validation")]):
        hint = "a verdict's trials of it are shown by `rsis show REV --task NAME`"
        raise BadInput("usage", f"{unseen[0]} is a validation task, and only train tasks are run", hint)
    raise unknown_task(typed, names, "no train task")


def _failed_last_time(history: History, commits: Sequence[str], names: Collection[str]) -> set[str]:
    """Each task goes by the first of `_runs` that tried it, so it stays failed until it has passed."""
    untried, failed = set(names), set()
    for question_id in _runs(history, commits):
        for task in Evidence(history, question_id).tasks():
            if task.name in untried and (has_failed := _has_failed(task)) is not None:
                untried.remove(task.name)
                if has_failed:
                    failed.add(task.name)
        if not untried:
            break
    if len(untried) == len(names):
        hint = "run them once without `--failed`"
        raise BadInput("empty", "none of these train tasks has run yet, so none has failed", hint)
    return failed


def _has_failed(task: TaskResult) -> bool | None:
    """One that only met outages is still to be run. None if its trials were only interrupted."""
    if task.after is not None:
        return task.after < 1
    return None if all(trial.outcome.kind == "interrupted" for _, trial in task.runs) else True


def _runs(history: History, commits: Sequence[str]) -> Iterator[str]:
    """Those of the commits, then of the first one's ancestors, and then the others, the newest first.

    So an edit that was undone does not hide the failures of the harness that was restored.
    """
    by_tree: dict[str, list[str]] = {}
    for campaign in range(history.state.summary.campaign_number, -1, -1):
        for question_id in reversed(history.state.questions_of(campaign)):
            if (question := history.store.get(question_id, Question)).stage == RUN:
                by_tree.setdefault(question.arms[0].tree, []).append(question_id)
    for commit in _with_ancestors(history, commits):
        yield from by_tree.pop(commit.tree, ())
    for others in by_tree.values():
        yield from others


def _with_ancestors(history: History, commits: Iterable[str]) -> Iterator[Commit]:
    yield from (given := [history.store.get(commit, Commit) for commit in commits])
    commit = given[0]
    while commit.parents:
        yield (commit := history.store.get(commit.parents[0], Commit))
