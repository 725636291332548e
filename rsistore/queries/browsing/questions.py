"""A campaign's questions, and what one of them has found so far."""

from typing import NamedTuple

from rsistore.experiment.results import HoldoutReport, Judgement
from rsistore.gates.base import Curve
from rsistore.ledger.reader import History
from rsistore.queries.evidence import Evidence, TaskResult, candidate_arm
from rsistore.queries.holdout import holdout_report
from rsistore.queries.verdicts import judgement_of, with_pairs_so_far
from rsistore.records import events
from rsistore.records.plans import HOLDOUT, RUN
from rsistore.records.snapshots import Commit
from rsistore.records.trials import EVAL, Decision, Question, Receipt, Verdict


class QuestionRow(NamedTuple):
    """A question as a list shows it, for which no trial is read. `incumbent` is None if one harness ran."""

    id: str
    question: Question
    incumbent: str | None
    candidate: str
    message: str
    time_ms: int
    decision: str | None
    verdict: Verdict | None

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]

    @property
    def is_run(self) -> bool:
        return self.question.stage in (RUN, EVAL)

    @property
    def scores(self) -> tuple[int, ...]:
        """The incumbent's and the candidate's, in millionths."""
        means = self.verdict.means if self.verdict else ()
        arm = candidate_arm(self.verdict, len(self.question.arms))
        return (means[0], means[arm]) if 0 < arm < len(means) else means[:1]


class QuestionResults(NamedTuple):
    """It holds no stored text, so it may be kept. `commits` are the reference's and the candidate's."""

    commits: tuple[str | None, str]
    tasks: list[TaskResult]
    done: int
    curve: Curve | None
    judgement: Judgement | None
    holdout: HoldoutReport | None


def question_row(history: History, question_id: str) -> QuestionRow:
    store, state = history.store, history.state
    question, decision = store.get(question_id, Question), state.decisions.get(question_id)
    verdict = store.get(decision, Decision).verdict if decision else None
    compared = history.asked(question_id).compared if question.stage == HOLDOUT else len(question.arms)
    arm = candidate_arm(verdict, compared)
    candidate, incumbent = question.arms[arm].commit, question.arms[0].commit if arm else None
    message, asked = store.get(candidate, Commit).message, history.entry(state.asked_at.get(question_id) or 0)
    if question.stage == HOLDOUT:  # which is not about the candidate's last edit
        message = "all kept edits, against the baseline" if incumbent else "the baseline alone"
    return QuestionRow(
        question_id, question, incumbent, candidate, message, asked[1].time_ms, decision, verdict
    )


def questions_in(history: History, campaign: int) -> list[str]:
    """Newest first. The first campaign also has the runs from before `start`."""
    numbers = (1, 0) if campaign == 1 else (campaign,)
    return [question for number in numbers for question in reversed(history.state.questions_of(number))]


def is_run(history: History, question_id: str) -> bool:
    return history.store.get(question_id, Question).stage in (RUN, EVAL)


def question_in_progress(history: History, since: int = 0, known: str | None = None) -> str | None:
    """The one that the latest trials were for, unless something else has happened since.

    A long trial leaves many entries that hold only charges. `known` is the answer for the first `since`.
    """
    for seq in reversed(range(since, history.state.summary.entries)):
        match history.entry(seq)[1].event:
            case events.Recorded(receipts=[*_, receipt]):
                return history.store.get(receipt, Receipt).question
            case events.Recorded():
                continue
            case events.Asked(question=question):
                return question
            case events.HoldoutOpened() | events.HoldoutResumed() if (
                campaign := history.state.summary.campaign
            ):
                return campaign.holdout_consumed
        return None
    return known


def question_results(history: History, question_id: str) -> QuestionResults:
    evidence = Evidence(history, question_id)
    decision, is_holdout = evidence.decision_id, evidence.asked.question.stage == HOLDOUT
    return QuestionResults(
        evidence.commits,
        evidence.tasks(),
        evidence.done,
        None if is_holdout else evidence.curve(),
        None if is_holdout else _judgement(history, evidence),
        holdout_report(history, decision) if decision and is_holdout else None,
    )


def _judgement(history: History, evidence: Evidence) -> Judgement | None:
    if evidence.decision_id:
        return judgement_of(history, evidence.decision_id)
    undecided = Judgement("undecided", "unfinished", None, evidence.done, usd=evidence.usd)
    return with_pairs_so_far(history, undecided, evidence.asked) if evidence.arm else None
