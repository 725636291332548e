"""`rsis freeze` ends the search and declares the arms of the holdout. `rsis approve` signs that off."""

from msgspec import Struct

from rsistore.campaign.holdout.declaring import Declaration, WantedAnalyses
from rsistore.campaign.planning.drift import check_live_plan
from rsistore.campaign.planning.holdout_cost import declared_trials
from rsistore.campaign.planning.planner import LivePlan
from rsistore.campaign.planning.seal import attempt_id, enrol
from rsistore.errors import Refused
from rsistore.experiment import budget, results
from rsistore.experiment.handle import Experiment
from rsistore.ledger.revisions import resolve_commit
from rsistore.ledger.writer import Ledger
from rsistore.queries.analyses import described
from rsistore.records import events
from rsistore.records.base import short
from rsistore.rules import protocol, team
from rsistore.rules.state import Campaign


def freeze(experiment: Experiment, wanted: WantedAnalyses | None = None) -> results.FreezeResult:
    """On a campaign that is frozen already, `wanted` takes the place of the analyses declared before."""
    with experiment.writing(lengthy=bool(wanted)) as ledger:
        campaign = protocol.started(ledger.state)
        live = check_live_plan(experiment, ledger)
        if wanted or not campaign.frozen_candidate:
            campaign = _declare(experiment, ledger, live, wanted or WantedAnalyses())
        enrol(experiment, ledger, again=True)
        plan, warn = live.plan, experiment.observer.warn
        if plan.holdout.approvers and not campaign.approved_by:
            warn("the holdout opens only after one of `holdout.approvers` runs `rsis approve`")
        if len(campaign.arms) == 1:
            warn("nothing was kept, so the holdout would spend its tasks on H0 alone")
        trials, spent = declared_trials(plan, campaign), ledger.state.summary.spent
        left = budget.left_of(budget.budget_in_force(live.config, campaign), spent)
        lacking = budget.shortfalls(budget.cost_of(trials, spent, experiment.jobs), left)
        for key, (need, has) in () if campaign.holdout_consumed else lacking.items():
            warn(
                f"the holdout can take {budget.amount(key, need)}, and `budget.{key}` leaves"
                f" {budget.amount(key, has)}: raise it and run `rsis amend`, or freeze with fewer analyses"
            )
        commits = [arm.commit for arm in campaign.arms]
        cost = budget.cost_of(trials, spent, experiment.jobs)
        return results.FreezeResult(
            campaign.last_kept, campaign.baseline, commits, trials, described(campaign, plan), cost
        )


def _declare(experiment: Experiment, ledger: Ledger, live: LivePlan, wanted: WantedAnalyses) -> Campaign:
    campaign = protocol.started(ledger.state)
    protocol.check_unconsumed(campaign)
    team.check_approvable(live.plan, ledger.public_key)
    if campaign.frozen_candidate and ledger.witness.attempt(attempt_id(ledger.state)):
        message = "the holdout is spent on the arms that were declared before"
        raise Refused("holdout_spent", message, "go on with `rsis holdout --resume`")
    declaration = Declaration(experiment, ledger, live)
    analyses, arms = declaration.make(wanted), tuple(declaration.arms)
    if (arms, analyses) != (campaign.arms, campaign.analyses):
        sign_off = protocol.sign_off(campaign, "frozen_candidate", campaign.last_kept)
        ledger.append(events.Frozen(sign_off, arms, analyses))
    return protocol.started(ledger.state)


class Approval(Struct, frozen=True):
    """`approved_by` and `frozen_by` are public keys."""

    candidate: str
    baseline: str
    plan: str
    frozen_by: str
    approved_by: list[str]


def approve(experiment: Experiment, rev: str | None = None) -> Approval:
    """Sign off on the frozen candidate as a second person. With `rev`, only if that is the candidate."""
    with experiment.writing() as ledger:
        campaign = protocol.frozen(ledger.state)
        if rev and (meant := resolve_commit(ledger, rev)) != campaign.last_kept:
            message = f"the frozen candidate is {short(campaign.last_kept)}, not {short(meant)}"
            raise Refused("not_candidate", message, "see it with `rsis show frozen_candidate`")
        if ledger.public_key not in campaign.approved_by:
            ledger.append(events.Approved(campaign.plan, campaign.last_kept))
        approved_by = list(protocol.frozen(ledger.state).approved_by)
        return Approval(
            campaign.last_kept, campaign.baseline, campaign.plan, campaign.frozen_by or "", approved_by
        )
