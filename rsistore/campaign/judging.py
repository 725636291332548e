"""A candidate against `last_kept`."""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from rsistore.campaign import admission
from rsistore.campaign.bench import SessionBench
from rsistore.campaign.drift import check_live_plan
from rsistore.campaign.experiment import Experiment
from rsistore.campaign.results import Judgement
from rsistore.campaign.revisions import resolve_commit
from rsistore.campaign.session import Session, open_session
from rsistore.campaign.work import uncommitted
from rsistore.errors import Stopped
from rsistore.ledger.reader import History
from rsistore.records.base import DOLLAR, ONE
from rsistore.records.plans import JUDGE
from rsistore.records.proposals import Result, RoundOutcome
from rsistore.records.snapshots import Commit
from rsistore.records.trials import Decision, Receipt
from rsistore.rules import protocol
from rsistore.rules.state import question_key
from rsistore.searches.registry import search_of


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
        search, bench = search_of(session.plan), SessionBench(session)
        entries = session.ledger.state.summary.entries
        try:
            search.prepare(bench)
            outcome = search.contest(bench, candidate)
        except Stopped as stopped:
            undecided = unmeasured(session.ledger, candidate, "undecided", stopped.kind)
            stopped.partial = replace(undecided, trials=session.ran, ran=session.ran)
            raise
        recorded = session.ledger.state.summary.entries == entries
        return replace(judgement_from(session.ledger, outcome), ran=session.ran, recorded=recorded)


def judgement_from(history: History, outcome: RoundOutcome, failure: str = "") -> Judgement:
    """`failure` is the proposer's, if it gave no candidate."""
    if outcome.decision:
        return replace(judgement_of(history, outcome.decision), verdict=outcome.result, reason=outcome.reason)
    rejection = admission.recorded_rejection(history, outcome.commit) if outcome.commit else None
    detail = rejection.detail if rejection else failure
    return unmeasured(history, outcome.commit, outcome.result, outcome.reason, detail)


def _known_judgement(session: Session, candidate: str) -> Judgement | None:
    """The answer, if it needs no trial."""
    ledger = session.ledger
    campaign = protocol.started(ledger.state)
    question = session.question(JUDGE, SessionBench(session).arms(candidate))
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
        tasks=verdict.tasks,
        usd=sum(cost or 0 for cost in costs) / DOLLAR if costs and None not in costs else None,
        detail=next(iter(flags if verdict.result == "quarantine" else faults), ""),
    )
