"""Other experiments' frozen candidates, brought in as arms of this one's attempt."""

from typing import NamedTuple

from rsistore.audit.trees import check_harness_size, check_tree
from rsistore.errors import BadInput, Refused
from rsistore.ledger.reader import History
from rsistore.ledger.revisions import tree_of
from rsistore.ledger.writer import Ledger
from rsistore.records.events import Committed
from rsistore.records.plans import Plan
from rsistore.records.snapshots import Commit
from rsistore.rules.state import Campaign
from rsistore.store.secrets import Secrets


class TransferSource(NamedTuple):
    """A source that may take part, open for reading."""

    name: str
    history: History
    campaign: Campaign
    plan: Plan


def transfer_source(name: str, source: History, own: History, plan: Plan) -> TransferSource:
    campaign = source.state.summary.campaign
    if source.state.summary.store == own.state.summary.store:
        hint = "name only the other experiments: this one's candidate is an arm already"
        raise BadInput("usage", f"{name} is this experiment, or a copy of it", hint)
    if not (campaign and campaign.frozen_candidate):
        raise Refused("not_frozen", f"{name} is not frozen", "run `rsis freeze` there first")
    if campaign.holdout_consumed:
        hint = "a transfer is one look, so declare it everywhere before any of its holdouts opens"
        raise Refused("holdout_spent", f"{name} has opened its holdout", hint)
    theirs, sealed = source.store.get(campaign.plan, Plan), plan.fingerprints("holdout")
    open_there = theirs.fingerprints("train", "validation")
    if seen := sum(task in open_there or source.state.tasks.get(task) is not None for task in sealed):
        message = (
            f"{name} trained on, selected on or saw {seen} of the {len(sealed)} tasks that are sealed here"
        )
        raise Refused("holdout_used", message, "leave it out, or give the experiments the same splits")
    if (theirs.harness.run, theirs.harness.setup) != (plan.harness.run, plan.harness.setup):
        message = f"{name} has another `harness.run` or `harness.setup`, so its harness cannot run here"
        raise BadInput("config", message, "experiments in a transfer need the same ones")
    for commit in (campaign.baseline, campaign.last_kept):
        tree = tree_of(source, commit)
        check_harness_size(tree)
        check_tree(source.store, tree, source.store.size_of)
        if gone := next((path for path, file in tree.files.items() if source.store.absence(file.blob)), None):
            raise Refused("absent", f"the harness of {name} has lost its file {gone}", "leave it out")
    return TransferSource(name, source, campaign, theirs)


def borrow(ledger: Ledger, source: TransferSource, commit: str, what: str, secrets: Secrets) -> str:
    """A commit here with the same tree. Its history stays in the source."""
    theirs, tree = source.history.store, tree_of(source.history, commit)
    for path, file in tree.files.items():
        guard = secrets.guard(f"{path} of {source.name}")
        for chunk in theirs.stream(file.blob):
            guard(chunk)
        ledger.store.copy_from(theirs, file.blob)
    message = f"{what} of {source.name}\n\nThere it is commit {commit}."
    copied = ledger.store.put(Commit(ledger.store.put(tree), (), message, theirs.get(commit, Commit).time_ms))
    if ledger.state.commits.get(copied) is None:
        ledger.append(Committed(copied, moves_head=False))
    return copied
