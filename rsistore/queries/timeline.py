"""A campaign as it went, read from the ledger in one pass. Exports and reports are made from this."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, partial

from msgspec.structs import asdict, replace

from rsistore.errors import BadInput
from rsistore.ledger.reader import History
from rsistore.queries.visibility import is_sealed
from rsistore.records import events
from rsistore.records.base import DOLLAR
from rsistore.records.charges import Charge
from rsistore.records.plans import HOLDOUT, JUDGE, RUN, Plan
from rsistore.records.proposals import Proposal, Result
from rsistore.records.trials import Decision, Question, Receipt
from rsistore.rules.accounts import with_charge, with_trial
from rsistore.rules.analyses import HYBRID_CHECK
from rsistore.rules.state import Campaign, Spent

_UNFINISHED = "unfinished"


@dataclass(frozen=True)
class TimelineDecision:
    """A decision with its question."""

    id: str
    decision: Decision
    question: Question
    time_ms: int
    compared: int  # how many arms the verdict is about; a holdout's others are those of analyses

    @property
    def arm(self) -> int:
        """The arm that stands for "the candidate" where there are several."""
        return self.decision.verdict.winner or min(1, self.compared - 1)

    @property
    def incumbent(self) -> str:
        return self.question.arms[0].commit

    @property
    def candidate(self) -> str:
        return self.question.arms[self.arm].commit


@dataclass
class TimelineRound:
    """One attempt to replace `last_kept`: a round of a loop, or a `judge` by hand."""

    incumbent: str
    candidate: str | None
    result: Result = "undecided"
    reason: str = _UNFINISHED
    number: int = 0
    proposal: Proposal | None = None
    answers: list[TimelineDecision] = field(default_factory=list)
    time_ms: int = 0
    spent: Spent = field(default_factory=Spent)  # since the round before
    total: Spent = field(default_factory=Spent)

    def take(self, answer: TimelineDecision) -> None:
        self.answers.append(answer)
        verdict = answer.decision.verdict
        if verdict.result != "measured":
            self.candidate, self.result, self.reason = answer.candidate, verdict.result, verdict.reason

    @property
    def has_ended(self) -> bool:
        return self.reason != _UNFINISHED

    @property
    def deciding(self) -> TimelineDecision | None:
        """The last decision about the round's candidate."""
        return next((a for a in reversed(self.answers) if a.candidate == self.candidate), None)


@dataclass
class Timeline:
    """The trials of an unfinished holdout are counted in `spent`, and are not in `receipts`."""

    campaign: Campaign | None = None  # None before the first `start`
    plan: Plan | None = None
    commits: list[str] = field(default_factory=list)
    rounds: list[TimelineRound] = field(default_factory=list)
    answers: list[TimelineDecision] = field(default_factory=list)
    questions: dict[str, Question] = field(default_factory=dict)
    receipts: dict[str, Receipt] = field(default_factory=dict)
    probes: set[str] = field(default_factory=set)  # the receipts with which `freeze` tried hybrids on train
    spent: Spent = field(default_factory=Spent)
    started_ms: int = 0
    ended_ms: int = 0

    @property
    def number(self) -> int:
        return self.campaign.number if self.campaign else 0

    def notable_rounds(self, most: int) -> list[TimelineRound]:
        """Those that a report has room for: the kept ones first, and then the newest."""
        return sorted(self.rounds, key=lambda one: (one.result != "keep", -one.number))[:most]

    @property
    def proposals(self) -> list[Proposal]:
        return [one.proposal for one in self.rounds if one.proposal]

    @property
    def holdout(self) -> TimelineDecision | None:
        return next((answer for answer in self.answers if answer.question.stage == HOLDOUT), None)


def timelines(history: History, only: int | None = None) -> Iterator[Timeline]:
    """Each campaign's, oldest first. The first also holds what came before `start`."""
    last = history.state.summary.campaign_number
    if only is not None and not 1 <= only <= last:
        hint = f"the latest is campaign {last}" if last else "begin one with `rsis start`"
        raise BadInput("campaign", f"there is no campaign {only}", hint)
    return _read(history, only)


def _read(history: History, only: int | None) -> Iterator[Timeline]:
    reader, number = _Reader(history), 1
    for seq in range(history.state.summary.entries):
        entry = history.entry(seq)[1]
        if isinstance(entry.event, events.Started):
            if reader.timeline.campaign:
                if only in (None, number):
                    yield reader.finished()
                reader, number = _Reader(history), number + 1
            reader.start(history.state.campaign_numbered(number), entry.time_ms)
        elif only in (None, number):
            reader.read(entry)
    if only in (None, number):
        yield reader.finished()


def timeline_of(history: History, number: int | None = None) -> Timeline:
    """That of one campaign, by default the latest."""
    if not (number := number or history.state.summary.campaign_number):
        raise BadInput("campaign", "no campaign has started yet", "begin one with `rsis start`")
    return next(timelines(history, number))


def usd_of(spent: Spent) -> float | None:
    """Unknown unless calls were metered and each had a price."""
    return spent.nano_usd / DOLLAR if spent.calls and not spent.unpriced_calls else None


def tokens_of(spent: Spent) -> int | None:
    return spent.tokens if spent.calls else None


class _Reader:
    def __init__(self, history: History) -> None:
        self._state, self._store, self._asked = history.state, history.store, history.asked
        self._is_sealed = cache(partial(is_sealed, history))
        self.timeline = Timeline()
        self._last_kept = ""
        self._proposed: TimelineRound | None = None  # a loop's round that has not ended
        self._abandoned: TimelineRound | None = None  # a comparison that never got a verdict
        self._recent: list[str] = []  # the receipts since the last proposal or decision
        self._last_gradings: dict[str, str] = {}  # by the first receipt of their attempt

    def start(self, campaign: Campaign, time_ms: int) -> None:
        timeline = self.timeline
        timeline.campaign, timeline.plan = campaign, self._store.get(campaign.plan, Plan)
        timeline.started_ms = timeline.ended_ms = time_ms
        timeline.commits, self._last_kept = [campaign.baseline], campaign.baseline

    def finished(self) -> Timeline:
        self._close_unfinished()
        return self.timeline

    def read(self, entry: events.Entry) -> None:
        timeline, event = self.timeline, entry.event
        timeline.ended_ms = entry.time_ms
        match event:
            case events.Committed():
                timeline.commits.append(event.commit)
            case events.Recorded():
                self._record(event)
            case events.Asked():
                self._ask(event.question)
            case events.Frozen():
                self._close_unfinished()
                if event.analyses.modules:
                    self._note_probes()
            case events.HoldoutOpened():
                self._ask(event.sign_off.new)
            case events.Proposed():
                self._close_unfinished()
                proposal = self._store.get(event.proposal, Proposal)
                timeline.commits += proposal.commits
                self._proposed = TimelineRound(
                    self._last_kept, next(iter(proposal.commits), None), proposal=proposal
                )
            case events.Rejected():
                if not self._loop_round_of([event.commit]):
                    self._close(TimelineRound(self._last_kept, event.commit, event.result, event.reason))
            case events.Decided():
                self._decide(event, entry.time_ms)
            case events.RoundEnded() if self._proposed:
                ended, self._proposed = self._proposed, None
                ended.result, ended.reason = event.outcome.result, event.outcome.reason
                ended.candidate = event.outcome.commit or ended.candidate
                self._close(ended)
        if isinstance(event, events.Proposed | events.Decided | events.RoundEnded):
            self._recent.clear()

    def _note_probes(self) -> None:
        """They are train trials like any other, so they are known by their slots and by coming last."""
        hybrid_checks = cache(lambda question: HYBRID_CHECK.slots(self._asked(question).case))
        for receipt_id in self.timeline.receipts.keys() & self._recent:
            receipt = self.timeline.receipts[receipt_id]
            is_run = self._question(receipt.question).stage == RUN
            if is_run and receipt.slot in hybrid_checks(receipt.question):
                self.timeline.probes.add(receipt_id)

    def _record(self, batch: events.Recorded) -> None:
        timeline, store = self.timeline, self._store
        spent = replace(timeline.spent, elapsed_ms=timeline.spent.elapsed_ms + batch.elapsed_ms)
        for receipt_id in batch.receipts:
            receipt = store.get(receipt_id, Receipt)
            spent = with_trial(spent, receipt)
            self._question(receipt.question)
            if not self._is_sealed(receipt.question):
                if receipt.grades:  # it takes the place of its attempt's last receipt
                    timeline.receipts.pop(self._last_gradings.get(receipt.grades, receipt.grades), None)
                    self._last_gradings[receipt.grades] = receipt_id
                timeline.receipts[receipt_id] = receipt
                self._recent.append(receipt_id)
        for charge in (store.get(charge_id, Charge) for charge_id in batch.charges):
            spent = with_charge(spent, charge, store.get(charge.settles, Charge) if charge.settles else None)
        timeline.spent = spent

    def _question(self, question_id: str) -> Question:
        if question_id not in self.timeline.questions:
            self.timeline.questions[question_id] = self._store.get(question_id, Question)
        return self.timeline.questions[question_id]

    def _ask(self, question_id: str) -> None:
        self._close_abandoned()
        question = self._question(question_id)
        commits = [arm.commit for arm in question.arms]
        never_decided = question.stage == JUDGE and not self._state.decisions.get(question_id)
        if never_decided and not self._loop_round_of(commits):
            self._abandoned = TimelineRound(commits[0], commits[-1 if len(commits) < 2 else 1])

    def _decide(self, event: events.Decided, time_ms: int) -> None:
        decision = self._store.get(event.decision, Decision)
        question = self._question(decision.question)
        is_holdout = question.stage == HOLDOUT
        compared = self._asked(decision.question).compared if is_holdout else len(question.arms)
        answer = TimelineDecision(event.decision, decision, question, time_ms, compared)
        self.timeline.answers.append(answer)
        if ongoing := self._loop_round_of([arm.commit for arm in answer.question.arms]):
            ongoing.take(answer)
        elif decision.verdict.result != "measured":
            by_hand = TimelineRound(answer.incumbent, answer.candidate, answers=self._stages_before(answer))
            by_hand.take(answer)
            self._close(by_hand)
        if event.sign_off and event.sign_off.ref == "last_kept":
            self._last_kept = event.sign_off.new

    def _stages_before(self, answer: TimelineDecision) -> list[TimelineDecision]:
        """What the same `judge` measured on its way, such as a probe."""
        before = self.timeline.answers[-2:-1]
        measured = (one for one in before if one.decision.verdict.result == "measured")
        return [one for one in measured if answer.candidate in (arm.commit for arm in one.question.arms[1:])]

    def _loop_round_of(self, commits: list[str]) -> TimelineRound | None:
        proposal = self._proposed and self._proposed.proposal
        return self._proposed if proposal and set(commits) & set(proposal.commits) else None

    def _close_abandoned(self) -> None:
        abandoned, self._abandoned = self._abandoned, None
        if abandoned:
            self._close(abandoned)

    def _close_unfinished(self) -> None:
        self._close_abandoned()
        proposed, self._proposed = self._proposed, None
        if proposed:
            self._close(proposed)

    def _close(self, ended: TimelineRound) -> None:
        self._close_abandoned()
        timeline = self.timeline
        before = asdict(timeline.rounds[-1].total if timeline.rounds else Spent())
        ended.spent = Spent(**{name: value - before[name] for name, value in asdict(timeline.spent).items()})
        ended.number, ended.time_ms, ended.total = len(timeline.rounds) + 1, timeline.ended_ms, timeline.spent
        timeline.rounds.append(ended)
