"""What the ledger adds up to. All of it is derived, and none of it needs a pass over history."""

from typing import Generic, Protocol, TypeVar

import msgspec
from msgspec import Struct

from rsistore.records.analyses import Analyses
from rsistore.records.base import R, digest, encode
from rsistore.records.claims import Accepted
from rsistore.records.plans import Plan, TaskRef
from rsistore.records.proposals import RoundOutcome
from rsistore.records.settings import Terms
from rsistore.records.trials import EVAL, FIRST_FRESH_DRAW, Arm, Question, Slot

V = TypeVar("V")


class Objects(Protocol):
    """Reading an object checks it against its id."""

    def get(self, object_id: str, record_type: type[R]) -> R: ...
    def __contains__(self, object_id: str) -> bool: ...


class Facts(Protocol):
    def get(self, key: str) -> bytes | None: ...
    def scan(self, prefix: str) -> dict[str, bytes]: ...
    def put(self, key: str, value: bytes) -> None: ...


class Spent(Struct, frozen=True):
    """Since the campaign began; the first campaign also bears what was spent before `start`."""

    trials: int = 0
    trial_ms: int = 0  # the trials' own durations, added up
    elapsed_ms: int = 0  # wall time
    tokens: int = 0
    nano_usd: int = 0
    proposer_tokens: int = 0  # the part of `tokens` that no trial used
    proposer_nano_usd: int = 0
    calls: int = 0
    unsettled_calls: int = 0  # counted at their worst case
    unpriced_calls: int = 0
    metered_trials: int = 0  # finished trials whose usage is known; forecasts go by these
    metered_tokens: int = 0
    metered_nano_usd: int = 0


class Campaign(Struct, frozen=True):
    number: int
    plan: str
    terms: Terms
    checkpoints: tuple[str, ...]  # H0, then each commit that was kept
    keeps: tuple[str, ...] = ()  # the decisions that kept them
    rounds: int = 0  # those that have ended
    frozen_candidate: str | None = None
    frozen_by: str | None = None  # a public key, as are `approved_by`
    approved_by: tuple[str, ...] = ()
    arms: tuple[Arm, ...] = ()
    analyses: Analyses = Analyses()
    holdout_consumed: str | None = None
    look: int = 0
    resumes: int = 0
    holdout_decision: str | None = None
    holdout_winner: str | None = None

    @property
    def baseline(self) -> str:
        return self.checkpoints[0]

    @property
    def last_kept(self) -> str:
        return self.checkpoints[-1]

    @property
    def selected(self) -> str:
        return self.holdout_winner or self.frozen_candidate or self.last_kept


class Summary(Struct, frozen=True):
    store: str | None = None
    entries: int = 0
    tip: str | None = None
    head: str | None = None
    campaign: Campaign | None = None
    asked: dict[str, int] = {}  # this campaign's questions, by stage
    spent: Spent = Spent()
    accepted_rollbacks: int = 0
    commits: int = 0
    redactions: int = 0  # entries, not blobs
    set_aside_trials: int = 0
    format: int = 1  # the highest of any entry

    @property
    def campaign_number(self) -> int:
        return self.campaign.number if self.campaign else 0


class SlotState(Struct, frozen=True, array_like=True):
    receipt: str  # of the latest attempt
    attempts: int
    filled: bool
    ungraded: bool = False  # its output is stored, so the harness may not run again


class Dated(Struct, frozen=True, array_like=True):
    seq: int
    id: str


class TaskHistory(Struct, frozen=True, array_like=True):
    used: bool = False  # trained or selected on
    looks: int = 0  # holdout attempts


class Table(Generic[V]):
    """Values of one type under one prefix."""

    def __init__(self, facts: Facts, changes: dict[str, bytes], prefix: str, value_type: type[V]) -> None:
        self._facts, self._changes, self._prefix = facts, changes, f"s/{prefix}/"
        self._decode = msgspec.json.Decoder(value_type).decode

    def get(self, key: str) -> V | None:
        data = self._changes.get(self._prefix + key) or self._facts.get(self._prefix + key)
        return None if data is None else self._decode(data)

    def __setitem__(self, key: str, value: V) -> None:
        self._changes[self._prefix + key] = encode(value)

    def below(self, prefix: str = "") -> list[V]:
        """The saved values whose keys begin so, in the order of their keys."""
        return [self._decode(data) for data in self._facts.scan(self._prefix + prefix).values()]


class State:
    """Changes take effect on `save`, so an entry that breaks a rule leaves no trace."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._changes: dict[str, bytes] = {}
        self._summaries = self._table("summary", Summary)
        self.summary = self._summaries.get("") or Summary()
        self.entries = self._table("entry", str)  # by ordinal(seq)
        self.commits = self._table("commit", int)  # id -> seq
        self.commit_order = self._table("committed", str)  # ordinal(count so far) -> id
        self.attachments = self._table("attached", str)  # commit/ordinal -> tree
        self.questions = self._table("question", str)  # question_key -> id
        self.asked = self._table("asked", str)  # ordinal(campaign)/ordinal(seq) -> question
        self.decisions = self._table("decision", str)  # question -> decision
        self.asked_at = self._table("asked_at", int)  # question -> seq
        self.decided = self._table("decided", Dated)  # by ordinal(campaign)/ordinal(seq)
        self.judged = self._table("judged", str)  # candidate/ordinal(seq) -> decision
        self.slots = self._table("slot", SlotState)  # by slot_key
        self.tasks = self._table("task", TaskHistory)  # by fingerprint
        self.past_campaigns = self._table("campaign", Campaign)  # by ordinal(number)
        self.charges = self._table("charge", bool)  # id -> whether it is an open reservation
        self.proposals = self._table("proposal", str)  # by round_key
        self.rounds = self._table("round", RoundOutcome)  # by round_key
        self.rejections = self._table("rejected", int)  # commit -> seq
        self.labels = self._table("label", int)  # receipt -> seq of its latest label
        self.redactions = self._table("redacted", int)  # blob -> seq
        self.merged = self._table("merged", int)  # entry of a diverged history -> seq of its merge
        self.imports = self._table("import", int)  # job -> seq
        self.import_order = self._table("imported", str)  # ordinal(seq) -> job

    def _table(self, prefix: str, value_type: type[V]) -> Table[V]:
        return Table(self._facts, self._changes, prefix, value_type)

    def save(self) -> None:
        self._summaries[""] = self.summary
        for key, value in self._changes.items():
            self._facts.put(key, value)
        self._changes.clear()

    def revert(self) -> None:
        self._changes.clear()
        self.summary = self._summaries.get("") or Summary()

    def questions_of(self, campaign: int) -> list[str]:
        """A campaign's questions, oldest first. Campaign 0 is what came before the first `start`."""
        return self.asked.below(f"{ordinal(campaign)}/")

    def decisions_of(self, campaign: int) -> list[Dated]:
        return self.decided.below(f"{ordinal(campaign)}/")

    def campaign_numbered(self, number: int) -> Campaign:
        campaign = self.past_campaigns.get(ordinal(number)) or self.summary.campaign
        assert campaign and campaign.number == number
        return campaign

    def rounds_of(self, campaign: int) -> list[RoundOutcome]:
        return self.rounds.below(f"{ordinal(campaign)}/")

    def imported_jobs(self) -> list[str]:
        return self.import_order.below()


def round_key(campaign: int, number: int) -> str:
    return f"{ordinal(campaign)}/{ordinal(number)}"


def ordinal(number: int) -> str:
    return f"{number:012d}"


def question_key(question: Question) -> str:
    """The same for two askings of one question, whatever their commits' messages."""
    key = asking_key(question.campaign, question.plan, question.stage, [arm.tree for arm in question.arms])
    if not question.claim:
        return key
    # An acceptance tests nothing, so it may be given again.
    number = question.number if isinstance(question.claim, Accepted) else None
    return f"{edit_key(question)}/{digest(key, question.claim, number)}"


def edit_key(question: Question) -> str:
    """What the keys of all claims about one candidate begin with."""
    return digest(question.campaign, [arm.tree for arm in question.arms[1:2]])


def asking_key(campaign: int, plan: str, stage: str, trees: list[str]) -> str:
    return digest(campaign, plan, stage, trees)


def slot_key(plan: Plan, question_id: str, question: Question, slot: Slot) -> str:
    """A deterministic harness's first run of a task serves every question of the campaign."""
    if plan.harness.deterministic and slot.draw == 0:
        return f"{shared_scope(question, slot.arm)}/{slot.task}"
    if slot.arm == 0 and _is_stored(plan, question, slot):
        scope = digest(
            question.campaign, plan.model if question.campaign else question.plan, question.arms[0].tree
        )
        return f"{scope[:32]}/{slot.draw}/{slot.task}"
    return f"{question_id[:32]}/{slot.arm}/{slot.draw}/{slot.task}"


def _is_stored(plan: Plan, question: Question, slot: Slot) -> bool:
    """Whether the slot's pair has one of the trials that `eval` and `judge --reuse` share."""
    shares = question.stage == EVAL or bool(question.stored_incumbent)
    return shares and slot.draw < FIRST_FRESH_DRAW and not plan.harness.deterministic


def shared_scope(question: Question, arm: int) -> str:
    return digest(question.campaign, question.plan, question.arms[arm].tree)[:32]


def question_seed(plan: Plan, campaign: int, stage: str, number: int) -> str:
    return digest(plan.seed, campaign, stage, number)[:16]


def trial_seed(plan: Plan, question: Question, slot: Slot, task: TaskRef) -> int:
    """31 bits, which every language's generator accepts."""
    seed = (
        question_seed(plan, question.campaign, EVAL, 0) if _is_stored(plan, question, slot) else question.seed
    )
    parts = (task.fingerprint,) if plan.harness.deterministic else (seed, slot.draw, slot.task)
    return int(digest(*parts)[:8], 16) >> 1
