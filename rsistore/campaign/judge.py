"""A candidate against `last_kept`."""

from msgspec.structs import replace

from rsistore.campaign.claims import claim_under
from rsistore.campaign.execution.session import Session, searching_session
from rsistore.campaign.search import admission
from rsistore.campaign.search.evaluator import SessionEvaluator
from rsistore.errors import BadInput, Stopped
from rsistore.experiment.handle import Experiment
from rsistore.experiment.results import Judgement
from rsistore.experiment.work_folder import uncommitted
from rsistore.ledger.reader import History
from rsistore.ledger.revisions import resolve_commit
from rsistore.queries.browsing.lost_tasks import with_lost_tasks
from rsistore.queries.verdicts import judgement_from, judgement_of, unmeasured, with_claim, with_pairs_so_far
from rsistore.records.base import encode
from rsistore.records.claims import Accepted, Claim, NoWorse
from rsistore.records.plans import JUDGE, Plan
from rsistore.records.trials import Question
from rsistore.rules import claims, protocol
from rsistore.rules.state import question_key
from rsistore.searches.registry import search_of


def judge(
    experiment: Experiment,
    rev: str = "HEAD",
    claim: Claim | None = None,
    *,
    close_failed: bool = False,
    reuse: bool = False,
) -> Judgement:
    """Check the edit for free, then run trials until the gate can decide. A KEEP moves `last_kept`."""
    with searching_session(experiment, close_failed) as session:
        ledger, evaluator, claim = session.ledger, SessionEvaluator(session), claim_under(session.plan, claim)
        if reuse:
            _check_reusable(session.plan, claim)
        session.secrets.guard("the question")(encode(claim))
        candidate = resolve_commit(ledger, rev)
        if rev == "HEAD" and uncommitted(experiment, ledger):
            experiment.observer.warn(
                "the work folder has uncommitted changes; this judges HEAD, without them"
            )
        question = session.question(JUDGE, evaluator.arms(candidate, claim=claim), claim)
        if known := _known_judgement(ledger, question):
            return with_lost_tasks(ledger, known)
        admission.check_editable(session, candidate)
        if rejection := admission.scan_diff(session, candidate):
            admission.record_rejection(session, candidate, rejection)
            return unmeasured(ledger, candidate, *rejection)
        search, entries = search_of(session.plan), ledger.state.summary.entries
        try:
            search.prepare(evaluator)
            evaluate = SessionEvaluator.judge_against_stored if reuse else search.evaluate
            outcome = evaluator.answer(candidate, claim) if claim else evaluate(evaluator, candidate)
        except Stopped as stopped:
            stopped.partial = _undecided(session, question, stopped.kind)
            raise
        recorded = ledger.state.summary.entries == entries
        judged = with_lost_tasks(ledger, judgement_from(ledger, outcome))
        return replace(judged, ran=session.ran, recorded=recorded)


def _check_reusable(plan: Plan, claim: Claim | None) -> None:
    if claim:
        raise BadInput("usage", "`--reuse` asks only whether it is better", "leave out one of the flags")
    if plan.harness.deterministic:
        raise BadInput("usage", "a deterministic harness's trials are always reused", "leave out `--reuse`")
    if plan.has_pairwise_judge:
        raise BadInput(
            "usage", "a pairwise judge's scores hold only within their pair", "leave out `--reuse`"
        )
    if not claims.takes_stored_trials(plan):
        raise BadInput("usage", f"the {plan.protocol} policy takes no `--reuse`", "leave it out")


def _undecided(session: Session, question: Question, reason: str) -> Judgement:
    ledger = session.ledger
    judged = unmeasured(ledger, question.arms[1].commit, "undecided", reason)
    if asked := ledger.state.questions.get(question_key(question)):
        judged = with_pairs_so_far(ledger, judged, ledger.asked(asked))
    return replace(judged, trials=session.ran, ran=session.ran)


def _known_judgement(history: History, question: Question) -> Judgement | None:
    """The answer, if it needs no trial."""
    state, (incumbent, candidate, *others) = history.state, question.arms
    if incumbent.tree == candidate.tree:
        if decision_id := answer_on_last_kept(history, question.claim or None):
            return replace(judgement_of(history, decision_id), recorded=True)
        if isinstance(question.claim, NoWorse) and not others:
            return with_claim(unmeasured(history, candidate.commit, "keep", "no_worse"), question)
        return unmeasured(history, candidate.commit, "discard", "identical")
    asked = state.questions.get(question_key(question))
    decision_id = (asked and state.decisions.get(asked)) or claims.quarantine_of(
        state, question, history.store
    )
    if not decision_id:
        return None
    judged = replace(judgement_of(history, decision_id), recorded=True)
    moved_back = 'last_kept has moved back since then; `judge --accept "why"` returns to this harness'
    return replace(judged, next=moved_back) if judged.verdict == "keep" else judged


def answer_on_last_kept(history: History, claim: Claim | None) -> str | None:
    """The decision that this question got when `last_kept` was the candidate, if it was asked then."""
    state, campaign = history.state, protocol.started(history.state)
    if not campaign.keeps:
        return None
    kept = claims.kept_questions(campaign, history.store)[-1]
    if (kept.claim or None) == claim or (isinstance(kept.claim, Accepted) and isinstance(claim, Accepted)):
        return campaign.keeps[-1]
    alike = (one for one in claims.questions_of_edit(state, kept) if history.asked(one).case.claim == claim)
    return next(filter(None, map(state.decisions.get, alike)), None)
