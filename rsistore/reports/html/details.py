"""The diffs and trials of the HTML page. Each has only so much room, which keeps the page under 20 MB."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice, zip_longest
from typing import NamedTuple

from markupsafe import Markup

from rsistore.limits import MIB
from rsistore.queries.browsing.task_lists import shown_name
from rsistore.queries.changes import changed_files
from rsistore.queries.evidence import Change, Evidence, TaskResult
from rsistore.queries.texts import shortened, task_text
from rsistore.queries.timeline import TimelineRound
from rsistore.queries.wording import count
from rsistore.reports.content import ReportContent
from rsistore.reports.html.comparing import patch_lines, side_by_side
from rsistore.reports.html.rendering import SizeLimit, render
from rsistore.store.diffs import FileDiff

MOST_ROUNDS = 100
MOST_TASKS = 1_500
MOST_TIES = 12  # of one decision
MOST_FILES = 20  # of one diff
PATCH_CHARACTERS = 20_000
TEXT_CHARACTERS = 2_000
MOST_TURNS = 24

_TASKS_BYTES, _DIFFS_BYTES = 5 * MIB, 3 * MIB


class TaskList(NamedTuple):
    """A decision's tasks: how many there are of each kind, and those that had room."""

    evidence: Evidence
    counts: Counter[Change]
    shown: dict[Change, list[Markup]]


class Details:
    """The diffs and task lists of the `rounds` that are shown in full."""

    def __init__(self, content: ReportContent) -> None:
        self._content, self._store = content, content.history.store
        timeline = content.timeline
        self.rounds = timeline.notable_rounds(MOST_ROUNDS)
        if more := len(timeline.rounds) - len(self.rounds):
            content.left_out.append(f"The diffs, evidence and tasks of {count(more, 'earlier round')}.")
        self._diffs_limit, self._files_left_out = SizeLimit(_DIFFS_BYTES), 0
        self.diffs = {one.number: self._diff(one) for one in self.rounds}
        if self._files_left_out:
            content.left_out.append(f"The diffs of {count(self._files_left_out, 'changed file')}.")
        answers = [timeline.holdout, *(answer for one in self.rounds for answer in one.answers[-5:])]
        self.tasks = self._task_lists([Evidence(content.history, a.decision.question) for a in answers if a])

    def _diff(self, one: TimelineRound) -> Markup | None:
        if not one.candidate:
            return None
        most = 0 if self._diffs_limit.full else MOST_FILES
        diffs, more = changed_files(self._store, one.incumbent, one.candidate, most)
        if html := self._diffs_limit.fit(diff_html(diffs, more)):
            self._files_left_out += more
            return html
        self._files_left_out += more + len(diffs)
        return diff_html([], more + len(diffs))

    def _task_lists(self, decisions: list[Evidence]) -> dict[str, TaskList]:
        """The decisions take turns, so that each shows its largest differences before any shows all."""
        lists, queues = {}, []
        for evidence in decisions:
            tasks = evidence.tasks()
            listed = lists[evidence.decision_id or ""] = TaskList(
                evidence, Counter(t.change for t in tasks), {}
            )
            queues.append([(listed, task) for task in _most_telling(tasks)])
        room, trials = SizeLimit(_TASKS_BYTES), set[str]()
        for listed, task in islice(
            (turn for turns in zip_longest(*queues) for turn in turns if turn), MOST_TASKS
        ):
            if not (html := room.fit(self._task(listed.evidence, task))):
                break
            listed.shown.setdefault(task.change, []).append(html)
            trials.update(trial.id for trial in task.trials if trial)
        total = len(self._content.timeline.receipts)
        if len(trials) < total:
            self._content.left_out.append(
                f"{total - len(trials):,} of the {count(total, 'trial')}. A task shows one pair of trials, "
                "and tasks that were won or lost come before ties."
            )
        return lists

    def _task(self, evidence: Evidence, task: TaskResult) -> Markup:
        text = task_text(self._store, task.trials[1].receipt.task)
        trials = [
            (self._content.name_of(commit), trial)
            for commit, trial in zip(evidence.commits, task.trials, strict=True)
            if commit and trial
        ]
        compared = side_by_side(self._store, trials, TEXT_CHARACTERS, MOST_TURNS)
        name = shown_name(task.name, text)
        return render("task.html", task=task, name=name, text=text, compared=compared, most=TEXT_CHARACTERS)


def _most_telling(tasks: list[TaskResult]) -> Iterator[TaskResult]:
    lost, won = ([task for task in tasks if task.change == change] for change in ("lost", "won"))
    yield from (task for pair in zip_longest(lost, won) for task in pair if task)
    yield from islice((task for task in tasks if task.change in ("tied", "unpaired")), MOST_TIES)


def diff_html(diffs: list[FileDiff], more: int) -> Markup:
    patches = (patch_lines(shortened(diff.patch, PATCH_CHARACTERS)) for diff in diffs)
    files = zip(diffs, ([line for line in lines if line[0] != "path"] for lines in patches), strict=True)
    return render("diff.html", files=list(files), more=more)
