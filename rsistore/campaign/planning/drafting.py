"""The plan of the next campaign, given what the witnesses and earlier campaigns have seen."""

from collections.abc import Mapping
from contextlib import closing

from rsistore.campaign.planning.planner import LivePlan, Planner, placement_of
from rsistore.campaign.planning.seal import team_histories
from rsistore.config.keys import Config
from rsistore.experiment.handle import Experiment
from rsistore.ledger.reader import History
from rsistore.ledger.witness import Witness
from rsistore.records.base import digest
from rsistore.records.plans import Plan
from rsistore.records.settings import Split, SplitSettings
from rsistore.rules.state import Summary, TaskHistory


def next_draft(
    experiment: Experiment,
    history: History | None,
    baseline: str | None = None,
    *,
    new: bool = False,
    fixed: Mapping[str, Split] = {},
) -> LivePlan:
    """The plan that `start` would pin. With `new`, tasks that were seen before stay out of the holdout."""
    config = experiment.config()
    summary = history.state.summary if history else Summary()
    planner = Planner(experiment, config, series=digest(summary.store, summary.campaign_number)[:16])
    if not new:
        return planner.draft(baseline)
    known = task_histories(experiment, history, planner.fingerprints)
    seen = {task for task, past in known.items() if past.used or not config.holdout.reuse}
    campaign = history and history.state.summary.campaign
    before = history.store.get(campaign.plan, Plan) if history and campaign else None
    earlier = placement_of(before) if before and _same_shares(before, config) else {}
    return planner.draft(baseline, seen=seen, earlier={**earlier, **fixed})


def _same_shares(before: Plan, after: Config) -> bool:
    return all(
        suite.split == after.suites[name].split.pin_as(SplitSettings)
        for name, suite in before.suites.items()
        if name in after.suites
    )


def task_histories(
    experiment: Experiment, history: History | None, tasks: set[str]
) -> dict[str, TaskHistory]:
    """What the witnesses or this store know of those tasks of which any knows anything."""
    with closing(Witness(experiment.home)) as witness:
        known = witness.histories(tasks)
    own = [(task, past) for task in tasks if history and (past := history.state.tasks.get(task))]
    for task, past in [*own, *team_histories(experiment, tasks).items()]:
        other = known.get(task, past)
        known[task] = TaskHistory(past.used or other.used, max(past.looks, other.looks))
    return known
