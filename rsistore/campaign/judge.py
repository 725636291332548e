"""A candidate against `last_kept`."""

from msgspec.structs import replace

from rsistore.campaign.execution.session import Session, searching_session
from rsistore.campaign.search import admission
from rsistore.campaign.search.evaluator import SessionEvaluator
from rsistore.errors import Stopped
from rsistore.experiment.handle import Experiment
from rsistore.experiment.results import Judgement
from rsistore.experiment.work_folder import uncommitted
from rsistore.ledger.revisions import resolve_commit
from rsistore.queries.verdicts import judgement_from, judgement_of, unmeasured, with_pairs_so_far
from rsistore.records.plans import JUDGE
from rsistore.records.trials import Question
from rsistore.rules import protocol
from rsistore.rules.state import question_key
from rsistore.searches.registry import search_of


def judge(experiment: Experiment, rev: str = "HEAD", *, close_failed: bool = False) -> Judgement:
    """Check the edit for free, then run trials until the gate can decide. A KEEP moves `last_kept`."""
    with searching_session(experiment, close_failed) as session:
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
        search, evaluator = search_of(session.plan), SessionEvaluator(session)
        entries = session.ledger.state.summary.entries
        try:
            search.prepare(evaluator)
            outcome = search.evaluate(evaluator, candidate)
        except Stopped as stopped:
            undecided = unmeasured(session.ledger, candidate, "undecided", stopped.kind)
            if asked := session.ledger.state.questions.get(question_key(_question(session, candidate))):
                undecided = with_pairs_so_far(undecided, session.ledger.asked(asked))
            stopped.partial = replace(undecided, trials=session.ran, ran=session.ran)
            raise
        recorded = session.ledger.state.summary.entries == entries
        return replace(judgement_from(session.ledger, outcome), ran=session.ran, recorded=recorded)


def _question(session: Session, candidate: str) -> Question:
    return session.question(JUDGE, SessionEvaluator(session).arms(candidate))


def _known_judgement(session: Session, candidate: str) -> Judgement | None:
    """The answer, if it needs no trial."""
    ledger = session.ledger
    campaign = protocol.started(ledger.state)
    question = _question(session, candidate)
    if question.arms[0].tree == question.arms[1].tree:
        if not campaign.keeps:
            return unmeasured(ledger, candidate, "discard", "identical")
        return replace(judgement_of(ledger, campaign.keeps[-1]), recorded=True)
    asked = ledger.state.questions.get(question_key(question))
    if asked and (decision_id := ledger.state.decisions.get(asked)):
        return replace(judgement_of(ledger, decision_id), recorded=True)
    return None
