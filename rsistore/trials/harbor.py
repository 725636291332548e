"""One trial of a task that is a folder: in our own containers, or through Harbor."""

from pathlib import Path
from threading import Event

from rsistore.config.harbor import read_config
from rsistore.records.plans import Task
from rsistore.records.snapshots import Tree
from rsistore.store.snapshots import check_out
from rsistore.trials.base import Result, Trial
from rsistore.trials.harbor_grading import FolderTrial
from rsistore.trials.harbor_native import perform_natively
from rsistore.trials.harbor_runner import perform_through_harbor
from rsistore.trials.workshop import Workshop


def perform(workshop: Workshop, trial: Trial, task: Task, result: Result, scratch: Path, stop: Event) -> None:
    site, folder, harness = workshop.site, scratch / "task", scratch / "harness"
    assert trial.task.files and result.files
    check_out(site.source, site.source.get(trial.task.files, Tree), folder)
    readable = workshop.workspaces.lay_out(trial.tree, harness, stop)
    job = FolderTrial(
        workshop, trial, task, read_config(folder), folder, harness, readable, result.files, result, stop
    )
    (perform_natively if site.plan.harness.sandbox == "docker" else perform_through_harbor)(job)
