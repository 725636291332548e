"""The diffs and trials of the HTML page. Each has only so much room, which keeps the page under 20 MB."""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import islice, zip_longest
from typing import NamedTuple

import msgspec
from markupsafe import Markup

from rsistore.limits import MIB
from rsistore.queries.changes import changed_files
from rsistore.queries.evidence import Change, Evidence, EvidenceTrial, TaskResult
from rsistore.queries.texts import shortened, task_text
from rsistore.queries.timeline import TimelineRound
from rsistore.queries.wording import count, dollars, duration, joined
from rsistore.queries.workspaces import change_diffs
from rsistore.records.base import DOLLAR, ONE
from rsistore.records.trajectories import Message, Trajectory
from rsistore.reports.content import ReportContent
from rsistore.reports.html.rendering import SizeLimit, render
from rsistore.store.diffs import patch_of
from rsistore.store.objects import Store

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


class ShownTurn(NamedTuple):
    role: str
    text: str
    shared: bool = False  # the other arm's trajectory is the same up to here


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
        self.tasks = self._task_lists([Evidence(content.history, timeline, a) for a in answers if a])

    def _diff(self, one: TimelineRound) -> Markup | None:
        if not one.candidate:
            return None
        most = 0 if self._diffs_limit.full else MOST_FILES
        diffs, more = changed_files(self._store, one.incumbent, one.candidate, most)
        files = [(diff, _hunks(shortened(diff.patch, PATCH_CHARACTERS))) for diff in diffs]
        if html := self._diffs_limit.fit(render("diff.html", files=files, more=more)):
            self._files_left_out += more
            return html
        self._files_left_out += more + len(diffs)
        return render("diff.html", files=[], more=more + len(diffs))

    def _task_lists(self, decisions: list[Evidence]) -> dict[str, TaskList]:
        """The decisions take turns, so that each shows its largest differences before any shows all."""
        lists, queues = {}, []
        for evidence in decisions:
            tasks = evidence.tasks()
            listed = lists[evidence.answer.id] = TaskList(evidence, Counter(t.change for t in tasks), {})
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
        store, arms = self._store, evidence.answer.question.arms
        text = task_text(store, task.trials[1].receipt.task)
        turns = [_turns(store, trial) for trial in task.trials]
        commits = [arms[evidence.reference or 0].commit, evidence.answer.candidate]
        sides = [
            {
                "name": self._content.name_of(commit),
                "trial": trial,
                "reward": trial.outcome.reward / ONE,
                "usage": _usage_text(trial),
                "texts": _texts(store, trial),
                "turns": _abridged(own, other),
            }
            for commit, trial, own, other in zip(commits, task.trials, turns, turns[::-1], strict=True)
            if trial
        ]
        name = f"{task.name.partition('/')[0]}/{text.id}" if text.id else task.name
        return render("task.html", task=task, name=name[:100], text=text, sides=sides, most=TEXT_CHARACTERS)


def _most_telling(tasks: list[TaskResult]) -> Iterator[TaskResult]:
    lost, won = ([task for task in tasks if task.change == change] for change in ("lost", "won"))
    yield from (task for pair in zip_longest(lost, won) for task in pair if task)
    yield from islice((task for task in tasks if task.change in ("tied", "unpaired")), MOST_TIES)


def _hunks(patch: str) -> list[tuple[str, str]]:
    """Each line with its CSS class, without the header that repeats the file's name."""
    _, found, body = patch.partition("\n@@ ")
    lines = (f"@@ {body}" if found else patch).replace("\r\n", "\n").removesuffix("\n").split("\n")
    looks = {"+": "add", "-": "del", "@": "hunk"} if found else {}
    return [(looks.get(line[:1], ""), line) for line in lines if not line.startswith("diff --git ")]


def _usage_text(trial: EvidenceTrial) -> str:
    receipt, usage = trial.receipt, trial.receipt.usage
    tokens = usage and (usage.input_tokens or 0) + (usage.output_tokens or 0)
    return joined(
        None if receipt.ending == "exited" else receipt.ending.replace("_", " "),
        None if trial.outcome.kind in ("scored", receipt.ending) else trial.outcome.kind,
        duration(receipt.elapsed_ms / 1000),
        count(tokens, "token") if tokens else None,
        dollars(usage.nano_usd / DOLLAR) if usage and usage.nano_usd else None,
    )


def _texts(store: Store, trial: EvidenceTrial) -> dict[str, str]:
    receipt = trial.receipt
    texts = {
        "Output": store.text(receipt.output).rstrip() or "(nothing)",
        "Change": patch_of(change_diffs(store, receipt)),
        "Feedback": "\n".join([*(fault.detail for fault in receipt.faults), store.text(receipt.feedback)]),
        "Standard error": store.text(receipt.stderr),
    }
    return {label: text.strip("\n") for label, text in texts.items() if text.strip()}


def _turns(store: Store, trial: EvidenceTrial | None) -> list[ShownTurn]:
    if not (blob := trial and trial.receipt.trajectory):
        return []
    if absent := store.absence(blob):
        return [ShownTurn("trajectory", f"[{absent}]")]
    try:
        messages = msgspec.json.decode(store.read(blob), type=Trajectory).messages
    except (ValueError, msgspec.MsgspecError):
        return [ShownTurn("trajectory", "[unreadable]")]
    return [ShownTurn(message.role[:20], _message_text(message)) for message in messages]


def _message_text(message: Message) -> str:
    parts = [
        message.reasoning and f"(reasoning) {message.reasoning}",
        message.text,
        *("(attachment)" for _ in message.other_parts),
        *(f"→ {tool.name} {_arguments_text(tool.arguments)}" for tool in message.tool_calls),
    ]
    return "\n".join(part.strip("\n") for part in parts if part)


def _arguments_text(arguments: str) -> str:
    """A script reads better as its lines than as one JSON string."""
    try:
        return "".join(f"\n{name}: {value}" for name, value in json.loads(arguments).items())
    except (ValueError, AttributeError, RecursionError):
        return arguments


def _abridged(own: list[ShownTurn], other: list[ShownTurn]) -> list[ShownTurn]:
    pairs = enumerate(zip_longest(own, other))
    parting = next((position for position, (mine, theirs) in pairs if mine != theirs), len(own))
    turns = [turn._replace(shared=position < parting) for position, turn in enumerate(own)]
    if len(turns) <= MOST_TURNS:
        return turns
    half = MOST_TURNS // 2
    return [
        *turns[:half],
        ShownTurn("…", f"[{count(len(turns) - MOST_TURNS, 'turn')} left out]"),
        *turns[-half:],
    ]
