"""`rsis holdout`: the one look at the sealed tasks."""

from rsistore.campaign.execution.driver import decide
from rsistore.campaign.execution.session import Session
from rsistore.campaign.planning.drift import check_live_plan
from rsistore.campaign.planning.holdout_cost import declared_trials
from rsistore.campaign.planning.seal import attempt_id, check_unspent, reserve
from rsistore.errors import Refused, Stopped
from rsistore.experiment import budget, results
from rsistore.experiment.handle import Experiment
from rsistore.queries.holdout import holdout_report
from rsistore.records import events
from rsistore.records.base import short
from rsistore.records.plans import HOLDOUT, Plan
from rsistore.records.snapshots import Tree
from rsistore.rules import protocol, team
from rsistore.rules.questions import AskedQuestion
from rsistore.rules.state import Campaign
from rsistore.store.objects import Store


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
        with Session(experiment, ledger, check_live_plan(experiment, ledger), close_failed) as session:
            asked = _resume(session) if campaign.holdout_consumed else _open(session, resume=resume)
            try:
                decision_id, _ = decide(session, asked)
            except Stopped as stopped:
                stopped.hint = stopped.hint.replace("run the command again", "run `rsis holdout --resume`")
                raise
        return holdout_report(ledger, decision_id)


def _open(session: Session, *, resume: bool) -> AskedQuestion:
    """Reserve in the witness, write the entry, mark it started. Only a reservation rolls forward."""
    ledger, plan = session.ledger, session.plan
    campaign = protocol.frozen(ledger.state)
    attempt = attempt_id(ledger.state)
    if resume and not ledger.witness.attempt(attempt):
        protocol.check_resumable(campaign, witnessed=True)
    if not plan.has_holdout:
        raise Refused(
            "no_holdout", "this campaign has no holdout", "add unseen tasks, and run `rsis start --new`"
        )
    team.check_approved(campaign, plan)
    _check_affordable(session, declared_trials(plan, campaign))
    session.check_ready()
    session.live.store_tasks(ledger.store, session.secrets, "holdout")
    _check_whole(ledger.store, plan, campaign)
    question_id = ledger.store.put(session.question(HOLDOUT, [arm.commit for arm in campaign.arms]))
    look = reserve(session.experiment, ledger, plan)
    ledger.append(events.HoldoutOpened(protocol.sign_off(campaign, "holdout_consumed", question_id), look))
    ledger.witness.mark_started(attempt)
    return ledger.asked(question_id)


def _resume(session: Session) -> AskedQuestion:
    ledger = session.ledger
    attempt = attempt_id(ledger.state)
    witnessed = ledger.standing == "matched" and ledger.witness.attempt(attempt) is not None
    question_id = protocol.check_resumable(protocol.frozen(ledger.state), witnessed)
    ledger.append(events.HoldoutResumed())
    ledger.witness.mark_started(attempt)
    return ledger.asked(question_id)


def _check_whole(store: Store, plan: Plan, campaign: Campaign) -> None:
    """A trial that lacks a file cannot run, and by then the holdout would be spent."""
    tasks = plan.tasks("holdout")
    trees = {arm.tree: f"the harness {short(arm.commit)}" for arm in campaign.arms}
    suites = {task.suite: plan.suites[task.suite] for task in tasks}
    for name, suite in suites.items():
        trees |= {tree: f"the {what} of {name}" for what, tree in suite.programs.items()}
    trees |= {task.files: f"task {task.name}" for task in tasks if task.files}
    for task in tasks:
        for top in task.workspace.links() if task.workspace else ():
            parts = () if store.absence(top) else store.get(top, Tree).parts or ()
            trees |= dict.fromkeys((top, *parts), f"the workspace of {task.name}")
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
    meter = session.meter
    left = budget.left_of(meter.budget, meter.spent)
    if left.trials is not None and trials > left.trials:
        message = (
            f"the holdout takes {trials:,} trials, and the budget has {left.trials:,} left; it stays sealed"
        )
        raise Stopped("budget", message, "raise `budget.trials` in rsis.toml, and run `rsis amend`")
    session.check_running()
