"""A finished holdout's result, and the guarantees that its campaign gave up."""

from collections import defaultdict
from collections.abc import Iterator

from rsistore.audit.looks import OTHER_LOOK, has_other_look
from rsistore.errors import Refused
from rsistore.experiment import results
from rsistore.gates.registry import pinned_policy
from rsistore.ledger.reader import History
from rsistore.queries.analyses import findings_of, suite_lift
from rsistore.queries.scores.arm_means import means_in
from rsistore.queries.scores.values import raw_values
from rsistore.queries.verdicts import question_number
from rsistore.queries.wording import STORED_BOUND, paths_text
from rsistore.records.base import ONE, short
from rsistore.records.claims import Accepted, BetterOn, NoWorse
from rsistore.records.plans import Plan
from rsistore.records.proposals import Proposal
from rsistore.records.trials import Decision, Receipt
from rsistore.rules.protocol import holdout_arms
from rsistore.rules.state import Campaign, ordinal

UNCONFINED_PROPOSER = "the proposer was not confined, so it could have read the holdout's tasks"


def holdout_report(history: History, decision_id: str) -> results.HoldoutReport:
    store = history.store
    decision = store.get(decision_id, Decision)
    if history.state.decisions.get(decision.question) != decision_id:
        message = f"a merge set the decision {short(decision_id)} aside, so it selects nothing"
        raise Refused("set_aside", message, f"`rsis cat {short(decision_id)}` prints its figures")
    question, verdict = history.asked(decision.question).question, decision.verdict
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
        values=_raw_values(history, plan, campaign, decision),
        arms=means_in(history, decision),
    )


def _raw_values(
    history: History, plan: Plan, campaign: Campaign, decision: Decision
) -> dict[str, results.RawValues]:
    if not any(suite.goal for suite in plan.suites.values()):
        return {}
    arms = holdout_arms(campaign, history.store)
    receipts = [history.store.get(receipt, Receipt) for receipt in decision.receipts]
    return raw_values(plan, receipts, arms[0].tree, arms[-1].tree)


def caveats_of(history: History, campaign: Campaign) -> list[str]:
    """The guarantees that the campaign gave up."""
    store = history.store
    plan = store.get(campaign.plan, Plan)
    caveats = [f"under {plan.protocol}, {caveat}" for caveat in pinned_policy(plan).caveats]
    proposals = history.state.proposals.below(f"{ordinal(campaign.number)}/")
    isolations = (store.get(proposal, Proposal).isolation for proposal in proposals)
    unconfined = any(isolation and not isolation.confined for isolation in isolations)
    if own_word := [name for name, suite in plan.suites.items() if suite.is_self_reported]:
        caveats.append(f"the values of {paths_text(own_word)} are self-reported: an edit could print any")
    if unconfined:
        caveats.append(UNCONFINED_PROPOSER)
    if has_other_look(history.state, store, campaign):
        caveats.append(OTHER_LOOK)
    return [*caveats, *_caveats_of_keeps(history, campaign)]


def _caveats_of_keeps(history: History, campaign: Campaign) -> Iterator[str]:
    narrower: dict[str, list[str]] = defaultdict(list)
    for number, kept in enumerate(campaign.keeps, 1):
        asked, name = history.asked(history.store.get(kept, Decision).question), f"H{number}"
        match asked.question.claim:
            case Accepted(why):
                yield f"{name} was accepted with no test, outside the bound on false keeps: {why}"
                continue
            case NoWorse(margin):
                narrower[f"no worse by {margin / ONE:g}, which claims no gain"].append(name)
            case BetterOn(suite):
                narrower[f"better on {suite}, and not on all suites together"].append(name)
        if asked.question.stored_incumbent:
            yield f"{name} was judged against stored trials: {STORED_BOUND}"
        if (questions := question_number(history, asked)) > 1:
            yield f"{name} was kept at question {questions} of its edit: each is a chance of a false KEEP"
    for what, names in narrower.items():
        yield f"{paths_text(names)} {'was' if len(names) == 1 else 'were'} kept as {what}"
