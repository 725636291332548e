"""Finding a trial of an earlier plan whose output needs only a new grade."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import msgspec

from rsistore.ledger.reader import History
from rsistore.records.plans import HOLDOUT, RUN, Plan, Task, TaskRef
from rsistore.records.snapshots import Tree
from rsistore.records.trials import Question, Receipt, Slot
from rsistore.rules import reuse
from rsistore.rules.questions import AskedQuestion
from rsistore.store.objects import Store


def questions_newest_first(history: History, last_campaign: int) -> Iterator[tuple[str, Question]]:
    """All up to that campaign's, except the holdouts."""
    for campaign in range(last_campaign, -1, -1):
        for question_id in reversed(history.state.questions_of(campaign)):
            if (question := history.store.get(question_id, Question)).stage != HOLDOUT:
                yield question_id, question


def can_grade_again(store: Store, receipt: Receipt, task: Task) -> bool:
    """Whether all that the harness left is still stored, and it was given exactly what `task` gives."""
    trees = [receipt.files, receipt.state]
    trees += [receipt.change.before, receipt.change.after] if receipt.change else []
    if any(
        store.absence(link) for link in (receipt.task, receipt.output, receipt.trajectory, *trees) if link
    ):
        return False
    files = (file for tree in trees if tree for file in store.get(tree, Tree).files.values())
    ran = msgspec.json.decode(store.read(receipt.task), type=Task)
    is_same = (ran.input, ran.metadata.get("setup")) == (task.input, task.metadata.get("setup"))
    return is_same and not any(store.absence(file.blob) for file in files)


class EarlierTrials:
    """For one question. Nothing is reused unless the verifier or the task has changed since."""

    def __init__(self, history: History, asked: AskedQuestion, tasks: dict[str, Task]) -> None:
        self._history, self._asked, self._tasks = history, asked, tasks

    def reusable(self, slot: Slot) -> str | None:
        """The receipt of the latest such trial."""
        if not (self._arms and reuse.may_reuse(self._asked, slot)):
            return None
        task, latest = self._asked.tasks[slot.task], None
        for earlier, receipt_id in self._same_trials(slot):
            latest = latest or receipt_id
            if _grading(earlier.plan, earlier.tasks[slot.task]) != _grading(self._asked.plan, task):
                store = self._history.store
                is_whole = can_grade_again(store, store.get(latest, Receipt), self._tasks[task.content])
                return latest if is_whole else None
        return None

    def _same_trials(self, slot: Slot) -> Iterator[tuple[AskedQuestion, str]]:
        for earlier, arm in self._arms.get(self._asked.question.arms[slot.arm].tree, ()):
            known = earlier.slot_state(its_slot := Slot(arm, slot.draw, slot.task))
            if (
                known
                and slot.task in earlier.tasks
                and reuse.is_same_trial(self._asked, slot, earlier, its_slot)
                and reuse.holds_run(self._history.store.get(known.receipt, Receipt))
            ):
                yield earlier, known.receipt

    @cached_property
    def _arms(self) -> dict[str, list[tuple[AskedQuestion, int]]]:
        """By tree, its arms in the questions of earlier plans."""
        own, found = self._asked.question, defaultdict(list)
        is_deterministic, trees = self._asked.plan.harness.deterministic, {arm.tree for arm in own.arms}
        if own.stage != RUN and not is_deterministic:
            return {}
        for question_id, question in questions_newest_first(self._history, max(own.campaign - 1, 0)):
            if question_id != self._asked.id and (question.stage == RUN or is_deterministic):
                for number, arm in enumerate(question.arms):
                    if arm.tree in trees:
                        found[arm.tree].append((self._history.asked(question_id), number))
        return found


def _grading(plan: Plan, task: TaskRef) -> object:
    suite = plan.suites[task.suite]
    return suite.verifier, suite.grader, suite.plugin, suite.range, task.content, task.workspace
