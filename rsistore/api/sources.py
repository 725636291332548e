"""Keeping the evidence honest about functions, which can change while their hash stays in a plan."""

from collections.abc import Iterable
from pathlib import Path

from rsistore.errors import Refused
from rsistore.experiment import work_folder
from rsistore.experiment.handle import STORE_FOLDER, Experiment
from rsistore.experiment.results import Judgement
from rsistore.ledger.reader import reading
from rsistore.records.base import Kind, object_id, short
from rsistore.records.plans import Plan
from rsistore.records.snapshots import Commit
from rsistore.store.objects import PACK
from rsistore.store.scratch import scratch_folder
from rsistore.trials.functions.executor import Functions, run_mark
from rsistore.trials.functions.hashing import Described, describe
from rsistore.trials.functions.marks import HARNESS_ITSELF


def as_pinned(described: Described, root: Path | None) -> Described:
    """The first release hashed less of a function. If the experiment at `root` has that hash, it stands."""
    earlier = describe(described.function, first_release=True)
    if root is None or earlier.text() == described.text() or not (root / STORE_FOLDER / PACK).exists():
        return described
    with reading(root / STORE_FOLDER) as history:
        campaign = history.state.summary.campaign
        run = history.store.get(campaign.plan, Plan).harness.run if campaign else None
        stored = object_id(Kind.BLOB, earlier.text().encode()) in history.store
    return earlier if stored or run == run_mark(earlier) else described


def attach_run(experiment: Experiment, functions: Functions, rev: str) -> None:
    """The plan has only the hash of a `run` function, so its source goes beside the baseline."""
    if functions.run:
        with scratch_folder() as scratch:
            (path := Path(scratch, "run-function.txt")).write_bytes(functions.run.text().encode())
            work_folder.attach(experiment, path, rev)


def check_unchanged(experiment: Experiment, functions: Functions, commits: Iterable[str]) -> None:
    """Refuse, before anything is recorded, unless these commits would run as they were hashed."""
    for pinned in filter(None, (functions.run, functions.verifier)):
        _check(pinned, "restore it, or begin another experiment in a new folder")
    if experiment.config().harness.run != HARNESS_ITSELF:
        return
    with experiment.reading() as history:
        for commit_id in commits:
            commit = history.store.get(commit_id, Commit)
            if commit.tree not in functions.harnesses:
                message = (
                    f"{short(commit_id)} ({commit.subject}) is a function that this process was not given"
                )
                hint = "pass it to `judge` again, with the same hypothesis; that runs no trial"
                raise Refused("needs_function", message, hint)
            hint = "restore it, and give each version its own value, as an argument or in a dict of prompts"
            _check(functions.harnesses[commit.tree], hint)


def _check(described: Described, hint: str) -> None:
    if changed := described.changes():
        message = (
            f"the function {described.name} uses {', '.join(changed)}, which changed since it was hashed"
        )
        raise Refused("plan_changed", message, hint)


def warn_of_uncovered(experiment: Experiment, functions: Functions, judged: Judgement) -> None:
    """When no trial ran, the user may have changed something that no hash saw."""
    every = filter(None, (functions.run, functions.verifier, *functions.harnesses.values()))
    names = sorted({name for described in every for name in set(described.uncovered) - described.written})
    if names and (judged.recorded or judged.reason == "identical"):
        experiment.observer.warn(f"no trial ran, as no hash changed; no hash covers {', '.join(names)}")
