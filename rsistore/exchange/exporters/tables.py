"""Trials, decisions, rounds and holdout results as flat rows. Null is unknown, or does not apply."""

from collections.abc import Callable, Iterator
from datetime import datetime
from functools import lru_cache, partial
from typing import Any

from msgspec import Struct

from rsistore.experiment.means import ArmMeans
from rsistore.ledger.reader import History
from rsistore.queries.scores.arm_means import means_in
from rsistore.queries.texts import blob_text, task_text
from rsistore.queries.timeline import Timeline, TimelineDecision, timelines, tokens_of, usd_of
from rsistore.queries.trials import metrics_of
from rsistore.queries.wording import moment
from rsistore.records.base import DOLLAR, ONE
from rsistore.records.plans import HOLDOUT, Plan, suite_of
from rsistore.records.settings import SPLITS
from rsistore.records.snapshots import Commit
from rsistore.records.trials import Usage


class TrialRecord(Struct, frozen=True, kw_only=True):
    """One attempt at one slot. `absent` says why some of its text is null."""

    campaign: int
    stage: str
    split: str
    suite: str
    task: str
    task_id: str | None
    commit: str
    arm: int
    draw: int
    attempt: int
    outcome: str
    ending: str
    reward: float | None
    seconds: float
    calls: int | None
    input_tokens: int | None
    cached_tokens: int | None
    output_tokens: int | None
    usd: float | None
    verifier_usd: float | None
    sandbox: str
    time: datetime
    input: str | None
    target: str | None
    output: str | None
    feedback: str | None
    absent: str | None
    question: str
    receipt: str
    metrics: dict[str, float]
    environment_usd: float | None
    reuses: str | None


class DecisionRecord(Struct, frozen=True, kw_only=True):
    """The scores chose between harnesses, and are not results."""

    campaign: int
    round: int | None
    stage: str
    gate: str
    verdict: str
    reason: str
    incumbent: str
    candidate: str
    hypothesis: str
    incumbent_selection_score: float | None
    candidate_selection_score: float | None
    pairs: int | None
    won: int | None
    lost: int | None
    trials: int
    time: datetime
    question: str
    decision: str
    incumbent_usd: float | None
    incumbent_tokens: float | None
    incumbent_seconds: float | None
    incumbent_metrics: dict[str, float] | None
    candidate_usd: float | None
    candidate_tokens: float | None
    candidate_seconds: float | None
    candidate_metrics: dict[str, float] | None


class RoundRecord(Struct, frozen=True, kw_only=True):
    """`trials`, `tokens` and `usd` were spent since the round before."""

    campaign: int
    round: int
    proposer: str | None
    verdict: str
    reason: str
    incumbent: str
    candidate: str | None
    hypothesis: str
    incumbent_selection_score: float | None
    candidate_selection_score: float | None
    trials: int
    tokens: int | None
    usd: float | None
    total_trials: int
    total_tokens: int | None
    total_usd: float | None
    time: datetime
    decision: str | None


class HoldoutRecord(Struct, frozen=True, kw_only=True):
    """One suite's result. `low` and `high` are the ends of the lift's 95% interval."""

    campaign: int
    suite: str
    tasks: int
    baseline: float
    candidate: float
    lift: float
    low: float
    high: float
    finding: str
    look: int
    sealed: bool
    selected: str
    decision: str
    baseline_usd: float | None
    baseline_tokens: float | None
    baseline_seconds: float | None
    baseline_metrics: dict[str, float] | None
    candidate_usd: float | None
    candidate_tokens: float | None
    candidate_seconds: float | None
    candidate_metrics: dict[str, float] | None


def trial_records(history: History, timeline: Timeline) -> Iterator[TrialRecord]:
    store = history.store
    asked_question, text_of = lru_cache(64)(history.asked), lru_cache(1024)(partial(task_text, store))

    @lru_cache(4)
    def splits_of(plan_id: str) -> dict[str, str]:
        return {task.name: split for split in SPLITS for task in store.get(plan_id, Plan).tasks(split)}

    for receipt_id, receipt in timeline.receipts.items():
        asked, slot, task = asked_question(receipt.question), receipt.slot, text_of(receipt.task)
        outcome, usage = asked.gate.classify(receipt), receipt.usage or Usage()
        gone = (store.absence(blob) for blob in (receipt.task, receipt.output, receipt.feedback) if blob)
        yield TrialRecord(
            campaign=asked.question.campaign,
            stage=asked.question.stage,
            split=splits_of(receipt.plan)[slot.task],
            suite=suite_of(slot.task),
            task=slot.task,
            task_id=task.id,
            commit=asked.question.arms[slot.arm].commit,
            arm=slot.arm,
            draw=slot.draw,
            attempt=receipt.attempt,
            outcome=outcome.kind,
            ending=receipt.ending,
            reward=outcome.reward / ONE if outcome.kind in ("scored", "unscored") else None,
            seconds=receipt.elapsed_ms / 1000,
            calls=usage.calls if receipt.usage else None,
            input_tokens=usage.input_tokens,
            cached_tokens=usage.cached_tokens,
            output_tokens=usage.output_tokens,
            usd=_usd(usage),
            verifier_usd=_usd(receipt.verifier_usage),
            environment_usd=_usd(receipt.environment_usage),
            sandbox=receipt.isolation.sandbox,
            time=moment(receipt.started_ms),
            input=task.input,
            target=task.target,
            output=blob_text(store, receipt.output),
            feedback=blob_text(store, receipt.feedback),
            absent=next(filter(None, gone), None),
            question=receipt.question,
            receipt=receipt_id,
            metrics=metrics_of(receipt),
            reuses=receipt.reuses or None,
        )


def _usd(usage: Usage | None) -> float | None:
    return None if usage is None or usage.nano_usd is None else usage.nano_usd / DOLLAR


def decision_records(history: History, timeline: Timeline) -> Iterator[DecisionRecord]:
    rounds = {answer.id: one.number for one in timeline.rounds for answer in one.answers}
    for answer in timeline.answers:
        verdict, (before, after) = answer.decision.verdict, selection_scores(answer)
        yield DecisionRecord(
            campaign=timeline.number,
            round=rounds.get(answer.id),
            stage=answer.question.stage,
            gate=history.asked(answer.decision.question).stage.gate.name,
            verdict=verdict.result,
            reason=verdict.reason,
            incumbent=answer.incumbent,
            candidate=answer.candidate,
            hypothesis=history.store.get(answer.candidate, Commit).subject,
            incumbent_selection_score=before,
            candidate_selection_score=after,
            pairs=verdict.figures.get("pairs"),
            won=verdict.figures.get("won"),
            lost=verdict.figures.get("lost"),
            trials=len(answer.decision.receipts),
            time=moment(answer.time_ms),
            question=answer.decision.question,
            decision=answer.id,
            **_mean_columns("incumbent", means_in(history, answer.decision)),
        )


def _mean_columns(first: str, arms: list[ArmMeans]) -> dict[str, Any]:
    """Of one trial. A harness that ran alone is in both places."""
    return {
        f"{arm}_{name}": getattr(arms[place], name) if arms else None
        for arm, place in ((first, 0), ("candidate", -1))
        for name in ("usd", "tokens", "seconds", "metrics")
    }


def round_records(history: History, timeline: Timeline) -> Iterator[RoundRecord]:
    for one in timeline.rounds:
        before, after = selection_scores(one.deciding)
        yield RoundRecord(
            campaign=timeline.number,
            round=one.number,
            proposer=one.proposal.proposer if one.proposal else None,
            verdict=one.result,
            reason=one.reason,
            incumbent=one.incumbent,
            candidate=one.candidate,
            hypothesis=history.store.get(one.candidate, Commit).subject if one.candidate else "",
            incumbent_selection_score=before,
            candidate_selection_score=after,
            trials=one.spent.trials,
            tokens=None if tokens_of(one.total) is None else one.spent.tokens,
            usd=None if usd_of(one.total) is None else one.spent.nano_usd / DOLLAR,
            total_trials=one.total.trials,
            total_tokens=tokens_of(one.total),
            total_usd=usd_of(one.total),
            time=moment(one.time_ms),
            decision=one.deciding.id if one.deciding else None,
        )


def holdout_records(history: History, timeline: Timeline) -> Iterator[HoldoutRecord]:
    answer, campaign, plan = timeline.holdout, timeline.campaign, timeline.plan
    if not (answer and campaign and plan):
        return
    for suite, lift in answer.decision.verdict.suites.items():
        yield HoldoutRecord(
            campaign=campaign.number,
            suite=suite,
            tasks=lift.tasks,
            baseline=lift.baseline / ONE,
            candidate=lift.candidate / ONE,
            lift=lift.lift / ONE,
            low=lift.low / ONE,
            high=lift.high / ONE,
            finding=lift.finding,
            look=campaign.look,
            sealed=not plan.holdout.reuse,
            selected=campaign.selected,
            decision=answer.id,
            **_mean_columns("baseline", means_in(history, answer.decision, suite)),
        )


TableRow = TrialRecord | DecisionRecord | RoundRecord | HoldoutRecord

TABLES: dict[str, tuple[type[TableRow], Callable[[History, Timeline], Iterator[TableRow]]]] = {
    "trials": (TrialRecord, trial_records),
    "decisions": (DecisionRecord, decision_records),
    "rounds": (RoundRecord, round_records),
    "holdout": (HoldoutRecord, holdout_records),
}


def records(history: History, table: str, campaign: int | None = None) -> Iterator[TableRow]:
    """A table's rows, oldest first, of one campaign or of all."""
    return (row for timeline in timelines(history, campaign) for row in TABLES[table][1](history, timeline))


def selection_scores(answer: TimelineDecision | None) -> tuple[float | None, float | None]:
    """The incumbent's and the candidate's, on the trials that the gate read."""
    if not answer or answer.question.stage == HOLDOUT:
        return None, None
    means = answer.decision.verdict.means
    if len(means) <= answer.arm:
        return None, None
    return means[0] / ONE if answer.arm else None, means[answer.arm] / ONE
