"""Serves one round of a search, from the ledger where it can."""

from collections.abc import Sequence

from rsistore.campaign import admission, briefing, budget
from rsistore.campaign.judging import judged_commits
from rsistore.campaign.proposing import Consultation
from rsistore.campaign.session import Session
from rsistore.campaign.tryouts import try_out
from rsistore.proposers.base import Proposer
from rsistore.records.plans import HOLDOUT, JUDGE
from rsistore.records.proposals import Proposal, RoundOutcome
from rsistore.records.settings import ProposerSettings
from rsistore.records.trials import Decision, Question
from rsistore.rules import protocol
from rsistore.searches.base import Answer, Brief, Search


class RoundDesk:
    def __init__(self, session: Session, proposer: Proposer, settings: ProposerSettings, rounds: int) -> None:
        self._rounds = rounds
        self._session, self._proposer, self._settings = session, proposer, settings
        campaign = protocol.started(session.ledger.state)
        self.plan, self.round = session.plan, campaign.rounds + 1
        begun = briefing.proposals(session.ledger)[campaign.rounds :]
        self.proposal: Proposal | None = begun[0] if begun else None
        self.incumbent = briefing.incumbent_of(session.ledger, begun[0]) if begun else campaign.last_kept

    def play(self, search: Search) -> RoundOutcome:
        last_kept = protocol.started(self._session.ledger.state).last_kept
        if self.proposal and last_kept not in (self.incumbent, *self.proposal.commits):
            # Another edit was kept by hand while this round lay unfinished.
            return RoundOutcome("discard", "superseded", next(iter(self.proposal.commits), None))
        return search(self)

    def earlier(self) -> Sequence[tuple[Question, Decision]]:
        state, store = self._session.ledger.state, self._session.ledger.store
        outcomes = state.rounds_of(protocol.started(state).number)
        decisions = [store.get(outcome.decision, Decision) for outcome in outcomes if outcome.decision]
        return [(store.get(decision.question, Question), decision) for decision in decisions]

    def is_closing(self) -> bool:
        purse, trials = self._session.purse, sum(budget.most_trials(self.plan, s) for s in (JUDGE, HOLDOUT))
        needed = budget.cost_of(trials, purse.spent, self._session.experiment.jobs)
        short = budget.shortfalls(needed, budget.left_of(purse.budget, purse.spent))
        return self.round >= self._rounds or bool(short)

    def propose(self, brief: Brief) -> Sequence[str]:
        if not self.proposal:
            parent = brief.parent or self.incumbent
            self.proposal = Consultation(self._session, self._proposer, self._settings, parent).propose(brief)
            self._session.recheck_plan()  # an unconfined proposer can reach the grader
        return self.proposal.commits

    def admit(self, candidate: str) -> RoundOutcome | None:
        session, settings = self._session, self._settings
        rejection = (
            admission.recorded_rejection(session.ledger, candidate)
            or admission.screen(session, candidate, settings)
            or try_out(session, candidate, settings)
        )
        if not rejection:
            return None
        admission.record_rejection(session, candidate, rejection)
        return RoundOutcome(rejection.result, rejection.reason, candidate)

    def ask(self, stage: str, commits: Sequence[str]) -> Answer:
        return Answer(*self._session.decide(self._session.ask(stage, commits)))

    def judge(self, candidate: str) -> RoundOutcome:
        session = self._session
        inquiry = session.ask(JUDGE, judged_commits(session, candidate, self.incumbent))
        judged = inquiry.question.arms[1].commit
        if inquiry.decision_id and judged != candidate:
            return RoundOutcome("discard", "repeated", candidate)
        decision_id, decision = session.decide(inquiry)
        result, reason = decision.verdict.result, decision.verdict.reason
        return RoundOutcome(
            "discard" if result == "measured" else result, reason, judged, decision_id, inquiry.id
        )
