"""One trial of a task that is a folder: in our own containers, or through Harbor."""

from pathlib import Path

from rsistore.records.snapshots import Tree
from rsistore.store.snapshots import check_out
from rsistore.trials.harbor.native import run_natively
from rsistore.trials.harbor.through_harbor import run_through_harbor
from rsistore.trials.running import RunningTrial


def run_harbor_task(trial: RunningTrial, readable: tuple[Path, ...]) -> None:
    """`readable` are the host folders that the trial's copy of the harness links to."""
    source, folder = trial.context.source, trial.scratch / "task"
    check_out(source, source.get(trial.spec.task.files or "", Tree), folder)
    if trial.context.plan.harness.sandbox == "docker":
        run_natively(trial, folder, readable)
    else:
        run_through_harbor(trial, folder)
