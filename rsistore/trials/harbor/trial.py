"""One trial of a task that is a folder: in our own containers, or through Harbor."""

from rsistore.records.snapshots import Tree
from rsistore.store.snapshots import check_out
from rsistore.trials.harbor.native import run_natively
from rsistore.trials.harbor.through_harbor import run_through_harbor
from rsistore.trials.harness_copies import HarnessCopies
from rsistore.trials.running import RunningTrial


def run_harbor_task(trial: RunningTrial, copies: HarnessCopies) -> None:
    source, folder = trial.context.source, trial.scratch / "task"
    check_out(source, source.get(trial.spec.task.files or "", Tree), folder)
    if trial.context.plan.harness.sandbox == "docker":
        with copies.laid_out(trial.spec.tree, trial.harness, trial.stop, "link") as layout:
            run_natively(trial, folder, layout.readable)
    else:
        with copies.laid_out(trial.spec.tree, trial.harness, trial.stop, "copy"):
            run_through_harbor(trial, folder)
