"""How many trials the holdout's attempt takes, with the arms of its analyses."""

from rsistore.experiment import budget
from rsistore.gates.registry import pinned_policy
from rsistore.ledger.reader import History
from rsistore.records.plans import HOLDOUT, Plan
from rsistore.rules.analyses import finalists_among, scored_points
from rsistore.rules.state import Campaign


def declared_trials(plan: Plan, campaign: Campaign) -> int:
    """Of a campaign that is frozen."""
    tasks = len(plan.tasks("holdout"))
    control = tasks * campaign.analyses.control_sweeps(tasks)
    return budget.most_trials(plan, HOLDOUT, len(campaign.arms)) + control


def trials_to_set_aside(history: History, plan: Plan) -> int:
    """For the protocol's usual analyses, with room for the arm that the next decision may add."""
    campaign, usual = history.state.summary.campaign, pinned_policy(plan).usual_analyses
    commits = {campaign.baseline} if campaign else set()
    if campaign and "checkpoints" in usual:
        commits.update(campaign.checkpoints)
    if campaign and "finalists" in usual:
        points = scored_points(history.state, campaign, history.store)
        commits.update(point.arm.commit for point in finalists_among(points))
    return budget.most_trials(plan, HOLDOUT, max(len(commits) + 1, 2))
