"""One trial of a task that is a folder: in our own containers, or through Harbor."""

from pathlib import Path
from threading import Event

from rsistore.config.harbor import read_config
from rsistore.records.plans import Task
from rsistore.records.snapshots import Tree
from rsistore.store.snapshots import check_out
from rsistore.trials.base import TrialResult, TrialSpec
from rsistore.trials.executor import TrialExecutor
from rsistore.trials.harbor.grading import FolderTrial
from rsistore.trials.harbor.native import run_natively
from rsistore.trials.harbor.through_harbor import run_through_harbor


def run_trial(
    executor: TrialExecutor, trial: TrialSpec, task: Task, result: TrialResult, scratch: Path, stop: Event
) -> None:
    context, folder, harness = executor.context, scratch / "task", scratch / "harness"
    assert trial.task.files and result.files
    check_out(context.source, context.source.get(trial.task.files, Tree), folder)
    readable = executor.workspaces.lay_out(trial.tree, harness, stop)
    job = FolderTrial(
        executor, trial, task, read_config(folder), folder, harness, readable, result.files, result, stop
    )
    (run_natively if context.plan.harness.sandbox == "docker" else run_through_harbor)(job)
