"""Ending the search, and the one look at the sealed tasks."""

from msgspec import Struct

from rsistore.audit.looks import OTHER_LOOK, has_other_look
from rsistore.campaign import budget, results
from rsistore.campaign.analysing import findings_of, suite_lift
from rsistore.campaign.arms import declared_trials
from rsistore.campaign.declaring import Declaration, Wanted, described
from rsistore.campaign.drift import check_live_plan
from rsistore.campaign.experiment import Experiment
from rsistore.campaign.planning import Draft
from rsistore.campaign.revisions import resolve_commit
from rsistore.campaign.seal import attempt_id, check_unspent, enrol, reserve
from rsistore.campaign.session import Session, open_session
from rsistore.errors import Refused, Stopped
from rsistore.gates.policies import POLICIES
from rsistore.ledger.reader import History
from rsistore.ledger.writer import Ledger
from rsistore.records import events
from rsistore.records.base import short
from rsistore.records.plans import HOLDOUT, Plan
from rsistore.records.proposals import Proposal
from rsistore.records.snapshots import Tree
from rsistore.records.trials import Decision, Receipt
from rsistore.rules import protocol, team
from rsistore.rules.questions import Inquiry
from rsistore.rules.state import Campaign, ordinal
from rsistore.store.objects import Store

UNCONFINED_PROPOSER = "the proposer was not confined, so it could have read the holdout's tasks"


def freeze(experiment: Experiment, wanted: Wanted | None = None) -> results.Frozen:
    """On a campaign that is frozen already, `wanted` takes the place of the analyses declared before."""
    with experiment.writing(lengthy=bool(wanted)) as ledger:
        campaign = protocol.started(ledger.state)
        live = check_live_plan(experiment, ledger)
        if wanted or not campaign.frozen_candidate:
            campaign = _declare(experiment, ledger, live, wanted or Wanted())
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
        return results.Frozen(
            campaign.last_kept, campaign.baseline, commits, trials, described(campaign, plan)
        )


def _declare(experiment: Experiment, ledger: Ledger, live: Draft, wanted: Wanted) -> Campaign:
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


def holdout(
    experiment: Experiment, *, resume: bool = False, close_failed: bool = False
) -> results.HoldoutReport:
    check_unspent(experiment, resume=resume)
    with experiment.writing(lengthy=True) as ledger:
        campaign = protocol.frozen(ledger.state)
        if campaign.holdout_decision and resume:
            return holdout_report(ledger, campaign.holdout_decision)
        if not resume:
            protocol.check_unconsumed(campaign)
        with open_session(experiment, ledger, check_live_plan(experiment, ledger)) as session:
            session.close_failed = close_failed
            inquiry = _resume(session) if campaign.holdout_consumed else _open(session, resume=resume)
            try:
                decision_id, _ = session.decide(inquiry)
            except Stopped as stopped:
                stopped.hint = stopped.hint.replace("run the command again", "run `rsis holdout --resume`")
                raise
        return holdout_report(ledger, decision_id)


def _open(session: Session, *, resume: bool) -> Inquiry:
    """Reserve in the witness, write the entry, mark it started. Only a reservation rolls forward."""
    ledger, plan = session.ledger, session.plan
    campaign = protocol.frozen(ledger.state)
    attempt = attempt_id(ledger.state)
    if resume and not ledger.witness.attempt(attempt):
        protocol.check_resumable(campaign, witnessed=True)
    team.check_approved(campaign, plan)
    _check_affordable(session, declared_trials(plan, campaign))
    session.check_ready()
    session.live.store_tasks(ledger.store, session.secrets, "holdout")
    _check_whole(ledger.store, plan, campaign)
    question_id = ledger.store.put(session.question(HOLDOUT, [arm.commit for arm in campaign.arms]))
    look = reserve(session.experiment, ledger, plan)
    ledger.append(events.HoldoutOpened(protocol.sign_off(campaign, "holdout_consumed", question_id), look))
    ledger.witness.mark_started(attempt)
    return ledger.inquiry(question_id)


def _resume(session: Session) -> Inquiry:
    ledger = session.ledger
    attempt = attempt_id(ledger.state)
    witnessed = ledger.standing == "matched" and ledger.witness.attempt(attempt) is not None
    question_id = protocol.check_resumable(protocol.frozen(ledger.state), witnessed)
    ledger.append(events.HoldoutResumed())
    ledger.witness.mark_started(attempt)
    return ledger.inquiry(question_id)


def _check_whole(store: Store, plan: Plan, campaign: Campaign) -> None:
    """A trial that lacks a file cannot run, and by then the holdout would be spent."""
    tasks = plan.tasks("holdout")
    trees = {arm.tree: f"the harness {short(arm.commit)}" for arm in campaign.arms}
    suites = {task.suite: plan.suites[task.suite] for task in tasks}
    trees |= {suite.grader: f"the grader of {name}" for name, suite in suites.items() if suite.grader}
    trees |= {task.files: f"task {task.name}" for task in tasks if task.files}
    needed = {task.content: f"task {task.name}" for task in tasks} | trees
    for tree, owner in trees.items():
        if not store.absence(tree):
            needed |= {file.blob: f"{path} in {owner}" for path, file in store.get(tree, Tree).files.items()}
    for object_id, what in needed.items():
        if absence := store.absence(object_id):
            hint = "replace it, commit, and begin a new campaign with `rsis start --new HEAD`"
            if absence == "lost":
                hint = f"fetch it with `rsis repair --from REMOTE`; or {hint}"
            raise Refused(absence, f"{what} was {absence}, so the holdout cannot run; it stays sealed", hint)


def _check_affordable(session: Session, trials: int) -> None:
    """Only the count of trials is certain; a forecast of the rest should not bar the one attempt."""
    purse = session.purse
    left = budget.left_of(purse.budget, purse.spent)
    if left.trials is not None and trials > left.trials:
        message = (
            f"the holdout takes {trials:,} trials, and the budget has {left.trials:,} left; it stays sealed"
        )
        raise Stopped("budget", message, "raise `budget.trials` in rsis.toml, and run `rsis amend`")
    session.check_running()


def holdout_report(history: History, decision_id: str) -> results.HoldoutReport:
    store = history.store
    decision = store.get(decision_id, Decision)
    if history.state.decisions.get(decision.question) != decision_id:
        message = f"a merge set the decision {short(decision_id)} aside, so it selects nothing"
        raise Refused("set_aside", message, f"`rsis cat {short(decision_id)}` prints its figures")
    question, verdict = history.inquiry(decision.question).question, decision.verdict
    plan, campaign = store.get(question.plan, Plan), history.state.campaign_numbered(question.campaign)
    return results.HoldoutReport(
        selected=campaign.selected,
        reason=verdict.reason,
        baseline=campaign.baseline,
        candidate=campaign.last_kept,
        suites={name: suite_lift(lift) for name, lift in verdict.suites.items()},
        decision=decision_id,
        trials=len(decision.receipts),
        unscored=verdict.figures.get("unscored", 0),
        look=campaign.look,
        sealed=not plan.holdout.reuse,
        reuse=plan.holdout.reuse,
        sandbox=plan.harness.sandbox,
        confined=store.get(decision.receipts[0], Receipt).isolation.confined,
        resumed=campaign.resumes,
        caveats=caveats_of(history, campaign),
        analyses=findings_of(history, campaign),
    )


def caveats_of(history: History, campaign: Campaign) -> list[str]:
    """The guarantees that the campaign gave up."""
    store = history.store
    protocol_name = store.get(campaign.plan, Plan).protocol
    policy = POLICIES.get(protocol_name)
    caveats = [f"under {protocol_name}, {caveat}" for caveat in (policy.caveats if policy else ())]
    proposals = history.state.proposals.below(f"{ordinal(campaign.number)}/")
    isolations = (store.get(proposal, Proposal).isolation for proposal in proposals)
    unconfined = any(isolation and not isolation.confined for isolation in isolations)
    if unconfined:
        caveats.append(UNCONFINED_PROPOSER)
    if has_other_look(history.state, store, campaign):
        caveats.append(OTHER_LOOK)
    return caveats
