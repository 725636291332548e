"""What each command returns. `--json` prints these, and schemas/ is generated from them."""

from typing import Literal

from msgspec import Struct

from rsistore.experiment.findings import Findings
from rsistore.experiment.findings import SuiteLift as SuiteLift
from rsistore.experiment.means import ArmMeans
from rsistore.records.proposals import Result
from rsistore.records.settings import Goal
from rsistore.store.diffs import FileDiff


class CommitResult(Struct, frozen=True):
    commit: str
    tree: str
    changed: list[str]  # empty when the tree was HEAD's already
    files: int


class AttachResult(Struct, frozen=True):
    commit: str
    tree: str
    files: int
    bytes: int


class RestoreResult(Struct, frozen=True):
    commit: str
    folder: str
    changed: list[str]
    saved: str | None  # the commit that holds the uncommitted work that was replaced


class SplitCounts(Struct, frozen=True):
    train: int
    validation: int
    holdout: int


class CostEstimate(Struct, frozen=True):
    """Null where no trial has measured it."""

    trials: int
    usd: float | None
    tokens: int | None
    seconds: float | None


class Limits(Struct, frozen=True):
    """Null is no limit."""

    usd: float | None
    tokens: int | None
    trials: int | None
    hours: float | None


class Spending(Struct, frozen=True):
    """The campaign's so far. A call that never reported its usage counts at its worst case."""

    usd: float | None
    tokens: int | None
    trials: int
    hours: float
    unsettled_calls: int


class CarriedOver(Struct, frozen=True):
    """The last campaign's tasks. `spent` left its holdout, and `moved` changed split otherwise."""

    stayed: int
    spent: int
    moved: int
    added: int
    removed: int


class StartResult(Struct, frozen=True):
    campaign: int
    plan: str
    baseline: str
    suites: dict[str, SplitCounts]
    set_aside: CostEstimate
    warnings: list[str]
    carried_over: CarriedOver | None = None


class AmendResult(Struct, frozen=True):
    plan: str
    changes: list[str]


class Refs(Struct, frozen=True):
    last_kept: str | None = None
    frozen_candidate: str | None = None
    holdout_consumed: str | None = None


class Status(Struct, frozen=True):
    """`trials` and `spent` are the campaign's. `changed` lists uncommitted files."""

    campaign: int
    phase: str
    plan: str | None
    head: str | None
    baseline: str | None
    selected: str | None
    refs: Refs
    trials: int
    rounds: int
    spent: Spending
    left: Limits
    changed: list[str]
    warnings: list[str]
    next: str


DiscardKind = Literal["worse", "little_gain", "too_few_trials"]


class SuiteTally(Struct, frozen=True):
    """The pairs of one suite. `worse` is true if they show that the candidate is worse there."""

    won: int
    lost: int
    pairs: int
    worse: bool


class RawValues(Struct, frozen=True):
    """Means under a `goal`. They leave out trials with no number, of which the candidate had `failed`."""

    goal: Goal
    incumbent: float | None
    candidate: float | None
    failed: int
    self_reported: bool


class TaskScores(Struct, frozen=True):
    """A task's mean reward under each harness, and the receipts behind both."""

    task: str
    incumbent: float
    candidate: float
    receipts: list[str]


class Judgement(Struct, frozen=True):
    """`trials` lie behind the verdict, and `ran` were run just now. Scores are for selection only.

    `interval` is the lift's, at 90%, and holds although the test stopped early.
    """

    verdict: Result
    reason: str
    decision: str | None
    trials: int
    ran: int = 0
    incumbent: str | None = None
    candidate: str | None = None
    hypothesis: str = ""
    last_kept: str | None = None
    recorded: bool = False  # the question had been answered before
    incumbent_score: float | None = None
    candidate_score: float | None = None
    splits: tuple[str, ...] = ()
    figures: dict[str, int] = {}
    usd: float | None = None
    detail: str = ""
    tasks: dict[str, tuple[str, ...]] = {}  # those that the gate singled out, such as "won" and "lost"
    interval: tuple[float, float] | None = None
    suites: dict[str, SuiteTally] = {}
    finding: DiscardKind | None = None  # of a DISCARD on scores
    next: str = ""  # what to do about it
    looks_deterministic: bool = False  # and the plan does not say that it is
    margin: float | None = None  # of a `--no-worse` question
    reference: str | None = (
        None  # for one, the last harness kept for a gain, which stands in for the incumbent
    )
    suite: str | None = None  # of a `--suite` question
    questions: int = 0  # how many had been asked of this edit, up to and including this one
    arms: list[ArmMeans] = []  # the incumbent's, or the reference's, and the candidate's
    stored_incumbent: bool = False  # the question was asked with `--reuse`
    values: dict[str, RawValues] = {}  # by suite; its scores are then shares of the pairs won
    lost: list[
        TaskScores
    ] = []  # from `judge` and `compare`: where the candidate scored lower, the worst first
    show: str = ""  # the command that shows the first of them


def fall_past_margin(judged: Judgement) -> float:
    """How much lower the candidate scored, or 0 if that is within the margin."""
    fall = round((judged.incumbent_score or 0) - (judged.candidate_score or 0), 6)
    return fall if judged.margin and fall >= judged.margin else 0


def lost_names(judged: Judgement) -> list[str]:
    """A gate that runs no pairs may name them itself."""
    return [one.task for one in judged.lost] or list(judged.tasks.get("lost", ()))


class Round(Judgement, frozen=True, kw_only=True):
    round: int
    spent: Spending | None = None


class LoopResult(Struct, frozen=True):
    """`stopped` is rounds, patience, exhausted, budget, infra or interrupted."""

    rounds: list[Round]
    stopped: str
    last_kept: str
    spent: Spending


class TrialRow(Struct, frozen=True):
    task: str
    draw: int
    outcome: str
    ending: str
    reward: float | None
    input: str
    output: str
    stderr: str
    feedback: str
    seconds: float
    receipt: str
    change: list[FileDiff] = []  # to the task's workspace
    value: float | None = None  # under a `goal`
    metrics: dict[str, float] = {}
    target: str | None = None


class SuiteScore(Struct, frozen=True):
    mean: float
    trials: int
    goal: Goal | None = None  # `mean` is then that of the raw numbers, or 0 if `failed` is all of them
    failed: int = 0
    left_out: int = (
        0  # train tasks that a filter left out; unless that is 0, `mean` is not the harness's score
    )


class RunResult(Struct, frozen=True):
    commit: str
    suites: dict[str, SuiteScore]
    tasks: list[TrialRow]
    ran: int
    failed: list[str] = []  # tasks with a trial below full marks
    left_out: int = 0  # train tasks that a filter left out, in all suites


class FreezeResult(Struct, frozen=True):
    frozen_candidate: str
    baseline: str
    arms: list[str]
    trials: int
    analyses: dict[str, str]  # each that was declared, and what it covers
    cost: CostEstimate | None = None  # of the holdout's attempt


class HoldoutReport(Struct, frozen=True):
    """`look` is 1 and `sealed` true unless the plan declared a `reuse` of spent tasks."""

    selected: str
    reason: str
    baseline: str
    candidate: str
    suites: dict[str, SuiteLift]
    decision: str
    trials: int
    unscored: int
    look: int
    sealed: bool
    reuse: str | None
    sandbox: str
    confined: bool
    resumed: int
    caveats: list[str]  # the guarantees that the search gave up
    analyses: Findings
    values: dict[str, RawValues] = {}  # by suite; its scores are then shares of the pairs won
    arms: list[ArmMeans] = []  # H0's, and the candidate's if there is one

    @property
    def gained(self) -> bool:
        return self.selected != self.baseline and any(s.finding == "gain" for s in self.suites.values())
