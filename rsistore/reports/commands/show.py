"""`rsis show` and `rsis cat`: one stored object, with what belongs to it."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from rsistore.errors import BadInput
from rsistore.experiment.results import HoldoutReport, Judgement, TaskScores, TrialRow
from rsistore.ledger.reader import History, split_entry
from rsistore.ledger.revisions import names_of, resolve
from rsistore.queries.browsing.lost_tasks import (
    LostExample,
    decided_tasks,
    lost_examples,
    name_of,
    task_scores,
)
from rsistore.queries.browsing.task_lists import named_tasks, unknown_task
from rsistore.queries.holdout import holdout_report
from rsistore.queries.imported_jobs import current_jobs, find_trial, trajectory_of
from rsistore.queries.trials import environment_texts, trial_row
from rsistore.queries.verdicts import judgement_of
from rsistore.queries.visibility import visible_receipt
from rsistore.queries.wording import paths_text
from rsistore.records.base import Kind, short
from rsistore.records.imports import ImportedJob, ImportedTrial
from rsistore.records.lenient import Json
from rsistore.records.plans import HOLDOUT
from rsistore.records.snapshots import Commit, Tree
from rsistore.records.trajectories import Trajectory
from rsistore.records.trials import Decision, Question, Receipt, Usage, Verdict
from rsistore.reports.commands.diff import made_by
from rsistore.reports.commands.imports import ImportedTrialRow, imported_trial_row
from rsistore.reports.commands.log import LoggedCommit, logged_commit
from rsistore.store.diffs import FileDiff
from rsistore.tasks.atif import to_atif

_TEST_LOG = "verifier/test-stdout.txt"
_TEST_LOG_LINES = 30


class Shown(Struct, frozen=True, tag_field="kind"):
    id: str


class ShownCommit(Shown, frozen=True, tag="commit"):
    commit: LoggedCommit
    judgement: Judgement | None
    attachments: list[str]
    files: list[FileDiff]


class ShownDecision(Shown, frozen=True, tag="decision"):
    """It has `holdout` if it is the holdout's, and otherwise `judgement`.

    `verdict` is as the gate gave it, with the tasks that it singled out. `won`, `lost` and `tied` count
    only tasks on which the decision read both harnesses.
    """

    stage: str
    arms: list[str]
    verdict: Verdict
    judgement: Judgement | None
    holdout: HoldoutReport | None
    won: list[TaskScores]
    lost: list[TaskScores]
    tied: int
    examples: list[LostExample] = []


class ShownTrial(Shown, frozen=True, tag="receipt"):
    trial: TrialRow
    receipt: Receipt
    files: list[str]
    trajectory: Trajectory | None
    state: str = ""  # of its environment, as text
    environment_log: str = ""


class ShownTask(Shown, frozen=True, tag="task"):
    """One task of the decision `id`, with the pair of trials that shows the harnesses' difference best.

    `change` is won, lost, tied or unpaired. There is no `incumbent` if only the candidate ran it.
    """

    task: str
    change: str
    pairs: int
    incumbent: TrialRow | None
    candidate: TrialRow


class ShownImport(Shown, frozen=True, tag="imported_trial"):
    """Its id is that of the tree of its files. `feedback` is the end of the verifier's log."""

    trial: ImportedTrialRow
    usage: Usage
    files: list[str]
    feedback: str
    trajectory: Trajectory | None


class ShownRecord(Shown, frozen=True, tag="record"):
    """Any other object: a record as it is stored, or a blob's text."""

    type: str
    content: Any


AnyShown = ShownCommit | ShownDecision | ShownTrial | ShownTask | ShownImport | ShownRecord


def show(history: History, rev: str) -> AnyShown:
    found = _visible(history, rev)
    if not isinstance(found, str):
        return _imported(history, *found)
    match kind := history.store.kind_of(found):
        case Kind.COMMIT:
            return _commit(history, found)
        case Kind.DECISION:
            return shown_decision(history, found)
        case Kind.RECEIPT:
            return shown_trial(history, found)
        case Kind.BLOB | None:
            return ShownRecord(found, Kind.BLOB.label, history.store.text(found))
    return ShownRecord(
        found, kind.label, msgspec.json.decode(split_entry(history.store.read(found, kind))[0])
    )


def shown_task(history: History, rev: str, typed: str) -> ShownTask:
    """REV is a decision, or a commit that has one."""
    found, store = resolve(history, rev), history.store
    is_commit = store.kind_of(found) == Kind.COMMIT
    decision = logged_commit(history, found, {}).decision if is_commit else found
    if not decision or store.kind_of(decision) != Kind.DECISION:
        hint = "give a verdict's id, or a commit that was judged; `rsis run --task NAME` shows a train task"
        raise BadInput("revision", f"{rev} has no verdict", hint)
    tasks = {task.name: task for task in decided_tasks(history, decision)}
    if typed not in tasks:  # a holdout's tasks go by their digests too
        tasks = {name_of(store, one): one for one in tasks.values()}
    if not (names := named_tasks(typed, tasks)):
        raise unknown_task(typed, tasks, "no task of this verdict")
    if len(names) > 1:
        raise BadInput("usage", f"several suites have a task {typed}", f"give one of {paths_text(names)}")
    task = tasks[names[0]]
    before, after = task.trials
    incumbent = trial_row(store, before.id, before.receipt) if before else None
    candidate = trial_row(store, after.id, after.receipt)
    return ShownTask(decision, names[0], task.change, task.pairs, incumbent, candidate)


def atif(shown: AnyShown) -> Json | None:
    """A trial's trajectory in Harbor's format, if it has one."""
    match shown:
        case ShownTrial(trajectory=Trajectory() as trajectory, receipt=receipt):
            return to_atif(
                trajectory, session=shown.id, agent="harness", version=receipt.tree, usage=receipt.usage
            )
        case ShownImport(trajectory=Trajectory() as trajectory, trial=trial):
            agent = trial.agent or "unknown"
            return to_atif(trajectory, session=trial.name, agent=agent, version="unknown", usage=shown.usage)
    return None


def content(history: History, name: str) -> tuple[str, Iterator[bytes]]:
    """The id and bytes of REV, or of the file REV:PATH."""
    rev, has_path, path = name.partition(":")
    found = _visible(history, rev or "HEAD")
    found = found if isinstance(found, str) else found[1].files.tree
    if not has_path:
        return found, history.store.stream(found, history.store.kind_of(found) or Kind.BLOB)
    files = {}
    for tree in reversed(_trees_of(history, found)):
        files.update(history.store.get(tree, Tree).files)
    if not (file := files.get(path.removeprefix("./"))):
        some = ", ".join(sorted(files)[:8]) + (", …" if len(files) > 8 else "")
        raise BadInput("path", f"{rev} has no file {path!r}", f"it has {some or 'no files'}")
    return file.blob, history.store.stream(file.blob)


def shown_decision(history: History, decision_id: str) -> ShownDecision:
    decision = history.store.get(decision_id, Decision)
    question = history.store.get(decision.question, Question)
    report = holdout_report(history, decision_id) if question.stage == HOLDOUT else None
    judgement = None if report else judgement_of(history, decision_id)
    decided = decided_tasks(history, decision_id)
    paired = (task._replace(name=name_of(history.store, task)) for task in decided if task.before is not None)
    tasks = sorted(paired, key=lambda task: task.name)
    won, lost = ([task_scores(task) for task in tasks if task.change == way] for way in ("won", "lost"))
    arms, tied = [arm.commit for arm in question.arms], sum(task.change == "tied" for task in tasks)
    examples = lost_examples(history.store, decided)
    return ShownDecision(
        decision_id, question.stage, arms, decision.verdict, judgement, report, won, lost, tied, examples
    )


def shown_trial(history: History, receipt_id: str) -> ShownTrial:
    store = history.store
    receipt = store.get(receipt_id, Receipt)
    files = sorted(store.get(receipt.files, Tree).files) if receipt.files else []
    trajectory = None
    if receipt.trajectory and not store.absence(receipt.trajectory):
        trajectory = msgspec.json.decode(store.read(receipt.trajectory), type=Trajectory)
    row = trial_row(store, receipt_id, receipt)
    return ShownTrial(receipt_id, row, receipt, files, trajectory, *environment_texts(store, receipt))


def _visible(history: History, rev: str) -> str | tuple[ImportedJob, ImportedTrial]:
    """An object's id, or else the imported trial of that name."""
    try:
        found = resolve(history, rev)
    except BadInput:
        if imported := find_trial(history, rev):
            return imported
        if any(job.name == rev for job in current_jobs(history).values()):
            hint = f"`rsis import list {rev}` shows its trials"
            raise BadInput("revision", f"{rev} is an imported job", hint) from None
        raise
    if history.store.kind_of(found) == Kind.RECEIPT:
        visible_receipt(history, found)
    return found


def _commit(history: History, commit: str) -> ShownCommit:
    logged = logged_commit(history, commit, names_of(history))
    trees = [history.store.get(tree, Tree) for tree in history.state.attachments.below(f"{commit}/")]
    judgement = judgement_of(history, logged.decision) if logged.decision else None
    attached = sorted({path for tree in trees for path in tree.files})
    return ShownCommit(commit, logged, judgement, attached, made_by(history, commit))


def _imported(history: History, job: ImportedJob, trial: ImportedTrial) -> ShownImport:
    store = history.store
    files = store.get(trial.files.tree, Tree).files
    log = store.text(files[_TEST_LOG].blob) if _TEST_LOG in files else ""
    feedback = "".join(log.splitlines(keepends=True)[-_TEST_LOG_LINES:])
    row = imported_trial_row(job, trial)
    return ShownImport(
        trial.files.tree, row, trial.usage, sorted(files), feedback, trajectory_of(store, trial)
    )


def _trees_of(history: History, found: str) -> list[str]:
    """Where a path is looked for, the first place first."""
    match history.store.kind_of(found):
        case Kind.COMMIT:
            attached = history.state.attachments.below(f"{found}/")
            return [history.store.get(found, Commit).tree, *reversed(attached)]
        case Kind.RECEIPT:
            receipt = history.store.get(found, Receipt)
            return [tree for tree in (receipt.files, receipt.state) if tree]
        case Kind.TREE:
            return [found]
    raise BadInput("revision", f"{short(found)} holds no files", "give a commit, a tree or a trial's receipt")
