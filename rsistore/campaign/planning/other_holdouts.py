"""Tasks that other experiments keep sealed. To train or select on one would make that holdout unusable."""

from collections import Counter
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path

from rsistore.config.keys import Config
from rsistore.errors import Refused, RsisError
from rsistore.experiment.handle import STORE_FOLDER, Experiment
from rsistore.ledger.reader import reading
from rsistore.ledger.witness import Witness
from rsistore.queries.wording import count
from rsistore.records.plans import Plan
from rsistore.records.settings import Split


def sealed_elsewhere(
    experiment: Experiment, config: Config, tasks: Collection[str], own: Path | None = None
) -> dict[str, Path]:
    """Those of these fingerprints that are still unseen, each with the experiment that seals it.

    The witness does not know of a clone, a moved folder or a campaign of the first release. So the
    experiments around this folder and around the task files are read too.
    """
    starts = (experiment.root.resolve(), *experiment.task_files(config))
    with closing(Witness(experiment.home)) as witness:
        roots = {up for start in starts for up in (start, *start.parents)} | witness.sealers(tasks)
        sealed = {task: root for root in sorted(roots - {own}) for task in _sealed_in(root) if task in tasks}
        seen = witness.histories(sealed)
    return {task: root for task, root in sealed.items() if task not in seen}


def check_unsealed(experiment: Experiment, config: Config, plan: Plan, split: Split) -> None:
    """For trials before `start`, which is the command that would have warned."""
    if sealed := sealed_elsewhere(experiment, config, plan.fingerprints(split)):
        message = f"{count(len(sealed), 'task')} of {split} would be unsealed: see {min(sealed.values())}"
        raise Refused("sealed", message, "leave them out, or open that holdout first")


def announce_seal(experiment: Experiment, config: Config, plan: Plan) -> list[str]:
    """Tell the witness what a new campaign seals. Returns a warning for each holdout that it would spoil."""
    root = experiment.root.resolve()
    with closing(Witness(experiment.home, create=True)) as witness:
        witness.mark_sealed(root, plan.fingerprints("holdout"))
    others = sealed_elsewhere(experiment, config, plan.fingerprints("train", "validation"), root)
    return [
        f"{tasks:,} of the train and validation tasks are sealed in {other}: to run them spoils that holdout"
        for other, tasks in Counter(others.values()).items()
    ]


def _sealed_in(root: Path) -> Collection[str]:
    with suppress(RsisError, OSError), reading(root / STORE_FOLDER) as history:
        if (campaign := history.state.summary.campaign) and not campaign.holdout_consumed:
            return history.store.get(campaign.plan, Plan).fingerprints("holdout")
    return ()
