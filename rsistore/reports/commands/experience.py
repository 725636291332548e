"""What a search tried and learned, for a later one to read. Nothing in it comes from the holdout."""

import json
from pathlib import Path

import msgspec
from msgspec import Struct

from rsistore.exchange.exporters.sheets import replacing
from rsistore.experiment.handle import Experiment
from rsistore.ledger.reader import History
from rsistore.ledger.revisions import tree_of
from rsistore.queries.measures import search_usage
from rsistore.queries.timeline import TimelineDecision, TimelineRound, timeline_of
from rsistore.queries.usage import UsageTally, Used
from rsistore.records.base import ONE
from rsistore.records.snapshots import Commit


class TriedEdit(Struct, frozen=True):
    commit: str
    hypothesis: str
    files: list[str]


class RecordedDecision(Struct, frozen=True):
    """One decision. `scores` are its gate's, and `figures` are as it recorded them."""

    stage: str
    arms: list[str]
    result: str
    reason: str
    scores: list[float]
    figures: dict[str, int]


class RecordedRound(Struct, frozen=True):
    round: int
    incumbent: str
    edits: list[TriedEdit]
    decisions: list[RecordedDecision]
    verdict: str
    reason: str


class Experience(Struct, frozen=True):
    """It names the frozen candidate and not `selected`, which would give the holdout's verdict away."""

    protocol: str
    plan: str
    baseline: str
    candidate: str
    rounds: list[RecordedRound]
    usage: Used


def write_experience(experiment: Experiment, path: Path) -> None:
    with experiment.reading() as history:
        timeline = timeline_of(history)
        campaign, plan = timeline.campaign, timeline.plan
        assert campaign and plan
        rounds = [_round(history, one) for one in timeline.rounds]
        usage = search_usage(UsageTally(history.store), timeline)
    record = Experience(plan.protocol, campaign.plan, campaign.baseline, campaign.last_kept, rounds, usage)
    with replacing(path) as out:
        out.write(json.dumps(msgspec.to_builtins(record), indent=2) + "\n")


def _round(history: History, one: TimelineRound) -> RecordedRound:
    before = tree_of(history, one.incumbent)
    commits = dict.fromkeys([*(one.proposal.commits if one.proposal else ()), one.candidate])
    edits = [
        TriedEdit(
            commit, history.store.get(commit, Commit).message, tree_of(history, commit).changed_paths(before)
        )
        for commit in commits
        if commit
    ]
    return RecordedRound(
        one.number, one.incumbent, edits, list(map(_decision, one.answers)), one.result, one.reason
    )


def _decision(answer: TimelineDecision) -> RecordedDecision:
    verdict, arms = answer.decision.verdict, [arm.commit for arm in answer.question.arms]
    scores = [score / ONE for score in verdict.means]
    return RecordedDecision(
        answer.question.stage, arms, verdict.result, verdict.reason, scores, verdict.figures
    )
