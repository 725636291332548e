"""Where an experiment stands. It reads no history and no task file."""

from rsistore.config.keys import CONFIG_FILE, Config
from rsistore.errors import BadInput
from rsistore.experiment import budget, results
from rsistore.experiment.handle import Experiment
from rsistore.ledger.reader import History
from rsistore.ledger.revisions import tree_of
from rsistore.records.plans import JUDGE, Plan
from rsistore.records.settings import Budget
from rsistore.records.snapshots import Commit, Tree
from rsistore.rules.state import Campaign, Summary, asking_key
from rsistore.store.objects import PACK
from rsistore.store.snapshots import hash_tree

APPROVAL_STEP = "rsis push, then one of `holdout.approvers` runs rsis approve"


def status(experiment: Experiment) -> results.Status:
    if not (experiment.folder.is_file() or (experiment.folder / PACK).parent.exists()):
        return _status(experiment, None)
    with experiment.reading() as history:
        return _status(experiment, history)


def _status(experiment: Experiment, history: History | None) -> results.Status:
    summary = history.state.summary if history else Summary()
    campaign, warnings = summary.campaign, []
    work = head = tree_of(history, summary.head) if history and summary.head else Tree({})
    limits = campaign.terms.budget if campaign else Budget()
    config: Config | None = None
    only_a_store = bool(history and not campaign and not (experiment.root / CONFIG_FILE).exists())
    try:
        if not (only_a_store or experiment.folder.is_file()):  # which have no work folder
            config = experiment.config()
            work = hash_tree(experiment.harness_files(config, history), history.store if history else None)
            limits = budget.budget_in_force(config, campaign)
    except BadInput as error:
        if campaign is None:
            raise
        warnings.append(error.message)
    if summary.accepted_rollbacks:
        warnings.append("this store was rolled back, and the user accepted that")
    changed = work.changed_paths(head)
    phase, step = _phase(summary, bool(changed), judged=bool(history and _head_was_judged(history)))
    if history and awaits_approval(history):
        step = APPROVAL_STEP
    elif only_a_store:
        step = "rsis log" if summary.head else "rsis import list, or rsis init to begin an experiment"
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


def awaits_approval(history: History) -> bool:
    campaign = history.state.summary.campaign
    if not (campaign and campaign.frozen_candidate) or campaign.approved_by:
        return False
    return bool(history.store.get(campaign.plan, Plan).holdout.approvers)


def _refs(campaign: Campaign) -> results.Refs:
    return results.Refs(campaign.last_kept, campaign.frozen_candidate, campaign.holdout_consumed)


def _head_was_judged(history: History) -> bool:
    state, campaign, head = history.state, history.state.summary.campaign, history.state.summary.head
    if not (campaign and head):
        return False
    trees = [history.store.get(commit, Commit).tree for commit in (campaign.last_kept, head)]
    asked = state.questions.get(asking_key(campaign.number, campaign.plan, JUDGE, trees))
    known = trees[0] == trees[1] or bool(asked and state.decisions.get(asked))
    answered = bool(state.judged.below(f"{head}/")) or state.rejections.get(head) is not None
    return known or answered or head in campaign.checkpoints


def _phase(summary: Summary, dirty: bool, *, judged: bool) -> tuple[str, str]:
    """The phase, and what a user would do next."""
    campaign = summary.campaign
    if campaign is None:
        return (
            "draft",
            "rsis plan, then rsis start" if summary.head and not dirty else 'rsis commit -m "baseline"',
        )
    if campaign.holdout_decision:
        shipped = summary.head == campaign.selected and not dirty
        return "finished", "rsis report, or rsis start --new" if shipped else "rsis restore selected"
    if campaign.holdout_consumed:
        return "holdout", "rsis holdout --resume"
    if campaign.frozen_candidate:
        return "frozen", "rsis holdout --once"
    if dirty:
        return "searching", 'rsis commit -m "your hypothesis"'
    if not judged:
        return "searching", "rsis judge"
    undo = ", rsis restore last_kept" * (summary.head != campaign.last_kept)
    return "searching", f"edit the harness{undo}, or rsis freeze"
