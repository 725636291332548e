"""A recorded verdict or rejection, in the form that `judge`, `loop` and `show` give it."""

from msgspec.structs import replace

from rsistore.experiment.results import Judgement
from rsistore.gates.base import Estimate
from rsistore.ledger.reader import History
from rsistore.queries.explanations import estimate_of, explained, looks_deterministic
from rsistore.queries.rejected import recorded_rejection
from rsistore.queries.scores.arm_means import means_in
from rsistore.queries.scores.values import raw_values
from rsistore.queries.trials import usd_of_receipts
from rsistore.records.base import ONE
from rsistore.records.claims import Accepted, BetterOn, NoWorse
from rsistore.records.plans import JUDGE
from rsistore.records.proposals import Result, RoundOutcome
from rsistore.records.snapshots import Commit
from rsistore.records.trials import Decision, Question, Receipt
from rsistore.rules import protocol
from rsistore.rules.claims import questions_of_edit
from rsistore.rules.questions import AskedQuestion


def judgement_from(history: History, outcome: RoundOutcome, failure: str = "") -> Judgement:
    """`failure` is the proposer's, if it gave no candidate."""
    if outcome.decision:
        return replace(judgement_of(history, outcome.decision), verdict=outcome.result, reason=outcome.reason)
    rejection = recorded_rejection(history, outcome.commit) if outcome.commit else None
    detail = rejection.detail if rejection else failure
    return unmeasured(history, outcome.commit, outcome.result, outcome.reason, detail)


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
    asked, verdict = history.asked(decision.question), decision.verdict
    arms = asked.question.arms
    shown = verdict.winner or min(1, len(arms) - 1)
    receipts = [store.get(receipt, Receipt) for receipt in decision.receipts]
    faults = [fault.detail for receipt in receipts for fault in receipt.faults if fault.source == "plumbing"]
    flags = [
        f"a tool call holds hidden text of task {task}" for receipt in receipts for task in receipt.flags
    ]
    if verdict.reason == "plumbing" and asked.plan.harness.deterministic:
        faults.append("a task gave another result when it ran again, although `harness.deterministic` is set")
    scored = len(verdict.means) == (2 if asked.question.claim else len(arms))
    judged = Judgement(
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
        splits=asked.stage.splits,
        figures=verdict.figures,
        tasks=verdict.tasks,
        arms=means_in(history, decision),
        usd=usd_of_receipts(receipts),
        detail=next(iter(flags if verdict.result == "quarantine" else faults), ""),
    )
    reference = arms[asked.gate.reference_arm(asked.case)]
    judged = replace(judged, values=raw_values(asked.plan, receipts, reference.tree, arms[shown].tree))
    judged = _with_question(history, judged, asked)
    if not (estimate := estimate_of(asked, verdict)):
        return judged
    may_be_declared = not (asked.plan.harness.deterministic or asked.plan.has_pairwise_judge)
    judged = replace(judged, looks_deterministic=may_be_declared and looks_deterministic(receipts))
    return _explained(judged, estimate, asked)


def with_claim(judged: Judgement, question: Question) -> Judgement:
    match question.claim:
        case NoWorse(margin):
            reference = question.arms[-1 if len(question.arms) > 2 else 0]
            return replace(judged, margin=margin / ONE, reference=reference.commit)
        case BetterOn(suite):
            return replace(judged, suite=suite)
        case Accepted(why):
            return replace(judged, detail=why)
    return judged


def question_number(history: History, asked: AskedQuestion) -> int:
    """How many questions had been asked of its edit, up to and including this one."""
    return questions_of_edit(history.state, asked.question).index(asked.id) + 1


def _with_question(history: History, judged: Judgement, asked: AskedQuestion) -> Judgement:
    if asked.question.stage != JUDGE:
        return judged
    judged = replace(judged, stored_incumbent=bool(asked.question.stored_incumbent))
    return replace(with_claim(judged, asked.question), questions=question_number(history, asked))


def with_pairs_so_far(history: History, judged: Judgement, asked: AskedQuestion) -> Judgement:
    """What a comparison that was stopped has shown."""
    judged = _with_question(history, judged, asked)
    if not (estimate := estimate_of(asked, None)):
        return judged
    before, after = (mean / ONE for mean in estimate.means)
    judged = replace(
        judged,
        incumbent_score=before,
        candidate_score=after,
        splits=asked.stage.splits,
        figures=estimate.figures,
    )
    return _explained(judged, estimate, asked)


def _explained(judged: Judgement, estimate: Estimate, asked: AskedQuestion) -> Judgement:
    cap = asked.stage.gate.settings.get("cap")
    return explained(judged, estimate, deterministic=asked.plan.harness.deterministic, cap=cap)
