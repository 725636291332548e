"""Where an experiment stands. It reads no history and no task file."""

from rsistore.campaign import budget, results
from rsistore.campaign.experiment import Experiment
from rsistore.campaign.revisions import tree_of
from rsistore.config.keys import Config
from rsistore.errors import BadInput
from rsistore.ledger.reader import History
from rsistore.records.settings import Budget
from rsistore.records.snapshots import Commit, Tree
from rsistore.rules.state import Campaign, Summary
from rsistore.store.objects import PACK
from rsistore.store.snapshots import hash_tree


def status(experiment: Experiment) -> results.Status:
    if not (experiment.folder / PACK).parent.exists():
        return _status(experiment, Summary(), Tree({}), judged=False)
    with experiment.reading() as history:
        summary = history.state.summary
        head = tree_of(history, summary.head) if summary.head else Tree({})
        return _status(experiment, summary, head, judged=_head_was_judged(history))


def _status(experiment: Experiment, summary: Summary, head: Tree, *, judged: bool) -> results.Status:
    campaign, warnings = summary.campaign, []
    config: Config | None = None
    changed: list[str] = []
    try:
        config = experiment.config()
        changed = hash_tree(experiment.harness_files(config)).changed_paths(head)
    except BadInput as error:
        if campaign is None:
            raise
        warnings.append(error.message)
    limits = campaign.terms.budget if campaign else config.budget if config else Budget()
    if summary.accepted_rollbacks:
        warnings.append("this store was rolled back, and the user accepted that")
    phase, step = _phase(summary, bool(changed), judged)
    return results.Status(
        campaign=summary.campaign_number,
        phase=phase,
        plan=campaign.plan if campaign else None,
        head=summary.head,
        baseline=campaign.baseline if campaign else None,
        selected=campaign.selected if campaign else None,
        refs=_refs(campaign) if campaign else results.Refs(),
        trials=summary.spent.trials,
        rounds=campaign.rounds if campaign else 0,
        spent=budget.spending(summary.spent, metered=bool(config and config.model)),
        left=budget.left_of(limits, summary.spent),
        changed=changed,
        warnings=warnings,
        next=step,
    )


def _refs(campaign: Campaign) -> results.Refs:
    return results.Refs(campaign.last_kept, campaign.frozen_candidate, campaign.holdout_consumed)


def _head_was_judged(history: History) -> bool:
    state, campaign, head = history.state, history.state.summary.campaign, history.state.summary.head
    if not (campaign and head):
        return False
    same = history.store.get(head, Commit).tree == history.store.get(campaign.last_kept, Commit).tree
    answered = bool(state.judged.below(f"{head}/")) or state.rejections.get(head) is not None
    return same or answered or head in campaign.checkpoints


def _phase(summary: Summary, dirty: bool, judged: bool) -> tuple[str, str]:
    """The phase, and what a user would do next."""
    campaign = summary.campaign
    if campaign is None:
        return (
            "draft",
            "rsis plan, then rsis start" if summary.head and not dirty else 'rsis commit -m "baseline"',
        )
    if campaign.holdout_decision:
        return "finished", "rsis restore selected"
    if campaign.holdout_consumed:
        return "holdout", "rsis holdout --resume"
    if campaign.frozen_candidate:
        return "frozen", "rsis holdout --once"
    if dirty:
        return "searching", 'rsis commit -m "your hypothesis"'
    return "searching", "edit the harness, or rsis freeze" if judged else "rsis judge"
