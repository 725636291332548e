"""A candidate against `last_kept`."""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from rsistore.campaign import admission
from rsistore.campaign.drift import check_live_plan
from rsistore.campaign.experiment import Experiment
from rsistore.campaign.results import Judgement
from rsistore.campaign.revisions import resolve_commit
from rsistore.campaign.session import Session, open_session
from rsistore.campaign.work import uncommitted
from rsistore.errors import Stopped
from rsistore.gates.registry import gate_of
from rsistore.ledger.reader import History
from rsistore.records.base import DOLLAR, ONE
from rsistore.records.plans import JUDGE
from rsistore.records.proposals import Result
from rsistore.records.snapshots import Commit
from rsistore.records.trials import Decision, Receipt
from rsistore.rules import protocol
from rsistore.rules.state import question_key


@contextmanager
def searching_session(experiment: Experiment) -> Iterator[Session]:
    with experiment.writing(lengthy=True) as ledger:
        protocol.searching(ledger.state)
        with open_session(experiment, ledger, check_live_plan(experiment, ledger)) as session:
            yield session


def judge(experiment: Experiment, rev: str = "HEAD", *, close_failed: bool = False) -> Judgement:
    """With `close_failed`, a slot that infrastructure fails twice more counts against the candidate."""
    with searching_session(experiment) as session:
        session.close_failed = close_failed
        candidate = resolve_commit(session.ledger, rev)
        if rev == "HEAD" and uncommitted(experiment, session.ledger):
            experiment.observer.warn(
                "the work folder has uncommitted changes; this judges HEAD, without them"
            )
        if known := _known_judgement(session, candidate):
            return known
        admission.check_editable(session, candidate)
        if rejection := admission.scan_diff(session, candidate):
            admission.record_rejection(session, candidate, rejection)
            return unmeasured(session.ledger, candidate, *rejection)
        try:
            inquiry = session.ask(JUDGE, judged_commits(session, candidate))
            decision_id, _ = session.decide(inquiry)
        except Stopped as stopped:
            undecided = unmeasured(session.ledger, candidate, "undecided", stopped.kind)
            stopped.partial = replace(undecided, trials=session.ran, ran=session.ran)
            raise
        return replace(judgement_of(session.ledger, decision_id), ran=session.ran)


def judged_commits(session: Session, candidate: str, incumbent: str | None = None) -> list[str]:
    """The arms of a comparison: the incumbent, the candidate, and H0 for a gate that wants it."""
    campaign = protocol.started(session.ledger.state)
    incumbent, store = incumbent or campaign.last_kept, session.ledger.store
    wants_baseline = gate_of(session.plan.stages[JUDGE].gate).needs_baseline
    has_moved = store.get(incumbent, Commit).tree != store.get(campaign.baseline, Commit).tree
    return [incumbent, candidate, *([campaign.baseline] if wants_baseline and has_moved else [])]


def _known_judgement(session: Session, candidate: str) -> Judgement | None:
    """The answer, if it needs no trial."""
    ledger = session.ledger
    campaign = protocol.started(ledger.state)
    question = session.question(JUDGE, judged_commits(session, candidate))
    if question.arms[0].tree == question.arms[1].tree:
        if not campaign.keeps:
            return unmeasured(ledger, candidate, "discard", "identical")
        return replace(judgement_of(ledger, campaign.keeps[-1]), recorded=True)
    asked = ledger.state.questions.get(question_key(question))
    if asked and (decision_id := ledger.state.decisions.get(asked)):
        return replace(judgement_of(ledger, decision_id), recorded=True)
    return None


def unmeasured(
    history: History, candidate: str | None, result: Result, reason: str, detail: str = ""
) -> Judgement:
    """A judgement that no decision lies behind."""
    last_kept = protocol.started(history.state).last_kept
    hypothesis = history.store.get(candidate, Commit).subject if candidate else ""
    return Judgement(result, reason, None, 0, 0, last_kept, candidate, hypothesis, last_kept, detail=detail)


def judgement_of(history: History, decision_id: str) -> Judgement:
    store = history.store
    decision = store.get(decision_id, Decision)
    inquiry, verdict = history.inquiry(decision.question), decision.verdict
    arms = inquiry.question.arms
    shown = verdict.winner or min(1, len(arms) - 1)
    receipts = [store.get(receipt, Receipt) for receipt in decision.receipts]
    usages = [usage for receipt in receipts for usage in (receipt.usage, receipt.verifier_usage)]
    costs = [usage.nano_usd for usage in usages if usage and usage.calls]
    faults = [fault.detail for receipt in receipts for fault in receipt.faults if fault.source == "plumbing"]
    flags = [
        f"a tool call holds hidden text of task {task}" for receipt in receipts for task in receipt.flags
    ]
    scored = len(verdict.means) == len(arms)
    return Judgement(
        verdict="discard" if verdict.result == "measured" else verdict.result,
        reason=verdict.reason,
        decision=decision_id,
        trials=len(receipts),
        incumbent=arms[0].commit,
        candidate=arms[shown].commit,
        hypothesis=store.get(arms[shown].commit, Commit).subject,
        last_kept=protocol.started(history.state).last_kept,
        incumbent_score=verdict.means[0] / ONE if scored else None,
        candidate_score=verdict.means[shown] / ONE if scored else None,
        splits=inquiry.stage.splits,
        figures=verdict.figures,
        usd=sum(cost or 0 for cost in costs) / DOLLAR if costs and None not in costs else None,
        detail=next(iter(flags if verdict.result == "quarantine" else faults), ""),
    )
