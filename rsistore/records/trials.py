"""Questions, the receipts of their trials, and the decisions that answer them."""

from collections.abc import Iterator
from typing import Literal

from msgspec import UNSET, UnsetType

from rsistore.records.base import Count, Id, Kind, Part, Record, Reward
from rsistore.records.claims import Claim
from rsistore.records.settings import Goal
from rsistore.records.snapshots import Change

EVAL = "eval"  # the stage of `rsis eval`, which no campaign pins
FIRST_FRESH_DRAW = 1_000_000  # from here on, no slot takes a stored trial of the incumbent


class Arm(Part, frozen=True):
    """One harness in a question."""

    commit: Id
    tree: Id


class Question(Record, frozen=True):
    """Recorded before its first trial. In a comparison, arm 0 is the incumbent."""

    kind = Kind.QUESTION

    plan: Id
    campaign: Count
    stage: str
    number: Count
    arms: tuple[Arm, ...]
    seed: str
    claim: Claim | UnsetType = UNSET  # without one, a comparison asks whether the candidate is better
    stored_incumbent: Literal[True] | UnsetType = UNSET  # arm 0's trials are shared with other questions

    def links(self) -> Iterator[str]:
        yield self.plan
        yield from (arm.commit for arm in self.arms)


class Slot(Part, frozen=True):
    """A place for one trial in a question. Slots that differ only in `arm` form a pair."""

    arm: Count
    draw: Count
    task: str


class Isolation(Part, frozen=True):
    """What kept the harness apart from the host."""

    sandbox: str
    confined: bool = False
    network: str = "host"
    image: str | None = None
    caveat: str | None = None  # what the harness's hash does not cover, if more than usual


class Usage(Part, frozen=True):
    """What a trial's model calls used. Null is unknown, never 0. Money is in billionths of a dollar."""

    calls: Count = 0
    input_tokens: Count | None = None
    cached_tokens: Count | None = None
    output_tokens: Count | None = None
    nano_usd: Count | None = None


class Fault(Part, frozen=True):
    """Something wrong that is not the harness's doing. `detail` holds no task content."""

    source: Literal["sandbox", "provider", "verifier", "plumbing", "environment"]
    detail: str


Ending = Literal[
    "exited", "crashed", "timeout", "output_limit", "token_limit", "not_run", "interrupted", "closed"
]


class EnvironmentRun(Part, frozen=True):
    """What a trial's environment left: the tree of its final state, unless it failed, and its log's end."""

    state: Id | None
    log: Id | None
    usage: Usage | None


class Receipt(Record, frozen=True):
    """One attempt at one slot. It records causes; a gate decides what they count as.

    An attempt is one run of the harness. If its output is stored before it has a grade, it has several
    receipts. Each repeats what the first says of the run, and takes the place of the one before.
    """

    kind = Kind.RECEIPT

    plan: Id
    question: Id
    slot: Slot
    attempt: Count
    tree: Id
    task: Id
    seed: Count
    isolation: Isolation
    started_ms: Count
    elapsed_ms: Count
    ending: Ending
    exit_code: int | None = None
    reward: Reward | None = None
    faults: tuple[Fault, ...] = ()
    usage: Usage | None = None
    verifier_usage: Usage | None = None  # of a verifier that is a model
    output: Id | None = None
    stderr: Id | None = None
    feedback: Id | None = None
    files: Id | None = None
    trajectory: Id | None = None
    metric: str | None = None  # the verifier's own number, where a range turned it into the reward
    flags: tuple[str, ...] = ()  # tasks whose hidden answers the scan found in the tool calls
    ungraded: bool | UnsetType = UNSET  # the output is stored, and the verifier has yet to grade it
    grades: Id | UnsetType = UNSET  # the attempt's first receipt, if this is a later one
    failed_gradings: Count | UnsetType = UNSET  # of this output, so far
    change: Change | UnsetType = UNSET  # what the harness did to the task's workspace, if anything
    goal: Goal | UnsetType = UNSET  # its suite's; `reward` then says only whether there is a `metric`
    reuses: Id | UnsetType = UNSET  # the trial of an earlier plan whose output this is; no harness ran
    metrics: dict[str, str] | UnsetType = UNSET  # the verifier's other numbers, as text
    against: Id | UnsetType = UNSET  # the trial that a pairwise judge compared this one with
    environment: EnvironmentRun | UnsetType = UNSET

    @property
    def state(self) -> str | None:
        return self.environment.state if self.environment else None

    @property
    def environment_usage(self) -> Usage | None:
        return self.environment.usage if self.environment else None

    @property
    def usages(self) -> list[Usage]:
        """Of the harness, the verifier and the environment."""
        return [usage for usage in (self.usage, self.verifier_usage, self.environment_usage) if usage]

    def links(self) -> Iterator[str | None]:
        yield from (self.task, self.output, self.stderr, self.feedback, self.files, self.trajectory)
        yield from (self.grades or None, self.reuses or None, self.against or None)
        yield from (self.change.before, self.change.after) if self.change else ()
        yield from (self.environment.state, self.environment.log) if self.environment else ()


Finding = Literal["gain", "inconclusive", "loss"]


class Lift(Part, frozen=True):
    """One suite's holdout result, in millionths."""

    tasks: Count
    baseline: int
    candidate: int
    lift: int
    low: int
    high: int
    finding: Finding


class Verdict(Part, frozen=True):
    """A gate's answer. `winner` is the arm that stands, and `means` are the arms' scores in millionths."""

    result: Literal["keep", "discard", "quarantine", "measured"]
    reason: str
    winner: Count = 0
    means: tuple[int, ...] = ()
    figures: dict[str, int] = {}
    suites: dict[str, Lift] = {}
    tasks: dict[str, tuple[str, ...]] = {}  # names that the gate singled out, such as "won" or "dropped"


class Decision(Record, frozen=True):
    """A verdict, with the receipts behind it in the order that the gate first read them."""

    kind = Kind.DECISION

    question: Id
    verdict: Verdict
    receipts: tuple[Id, ...]

    def links(self) -> Iterator[str]:
        yield self.question
        yield from self.receipts
