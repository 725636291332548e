"""What a search can do in one round: request edits, check them and evaluate them."""

from collections.abc import Sequence

from rsistore.campaign.execution.session import Session
from rsistore.campaign.planning.holdout_cost import trials_to_set_aside
from rsistore.campaign.search import admission, briefing
from rsistore.campaign.search.earlier_rounds import EarlierRounds
from rsistore.campaign.search.evaluator import SessionEvaluator
from rsistore.campaign.search.prechecks import precheck
from rsistore.campaign.search.proposing import ProposerCall
from rsistore.experiment import budget
from rsistore.gates.kelly import USUAL_TRIALS
from rsistore.proposers.base import Proposer
from rsistore.queries.rejected import recorded_rejection
from rsistore.records.plans import JUDGE
from rsistore.records.proposals import Proposal, RoundOutcome
from rsistore.records.settings import ProposerSettings
from rsistore.records.snapshots import Commit
from rsistore.records.trials import Decision, Question
from rsistore.rules import protocol
from rsistore.rules.state import question_key
from rsistore.searches.base import ProposalRequest, Search, StageDecision


class _Superseded(Exception):
    """Another edit was kept by hand while this round lay unfinished."""


class SessionRound(SessionEvaluator):
    def __init__(
        self,
        session: Session,
        proposer: Proposer,
        settings: ProposerSettings,
        program: str,
        rounds: int,
        earlier: EarlierRounds,
    ) -> None:
        self._earlier = earlier
        self._proposer, self._settings, self._program, self._rounds = proposer, settings, program, rounds
        self.round = protocol.started(session.ledger.state).rounds + 1
        begun = earlier.proposals()[self.round - 1 :]
        self.proposal: Proposal | None = begun[0] if begun else None
        super().__init__(session, briefing.incumbent_of(session.ledger, begun[0]) if begun else None)

    def play(self, search: Search) -> RoundOutcome:
        try:
            return search.play(self)
        except _Superseded:
            assert self.proposal, "only a round that was begun before can be overtaken"
            return RoundOutcome("discard", "superseded", next(iter(self.proposal.commits), None))

    def ask(self, stage: str, commits: Sequence[str]) -> StageDecision:
        self._check_answerable(stage, commits, self.incumbent)
        return super().ask(stage, commits)

    def judge(self, candidate: str, incumbent: str | None = None) -> RoundOutcome:
        self._check_answerable(JUDGE, self.arms(candidate, incumbent), incumbent or self.incumbent)
        return super().judge(candidate, incumbent)

    def earlier(self) -> Sequence[tuple[Question, Decision]]:
        return self._earlier.decisions()

    def is_closing(self, share: float = 1) -> bool:
        short = not self._can_pay(round(share * budget.most_trials(self.plan, JUDGE)))
        has_kept = self.incumbent != protocol.started(self._session.ledger.state).last_kept  # before a crash
        return self.round >= self._rounds or short or has_kept

    def is_short_of_trials(self) -> bool:
        return not self._can_pay((self._rounds - self.round + 1) * USUAL_TRIALS)

    def _can_pay(self, trials: int) -> bool:
        """For these trials, and the holdout's."""
        session, meter = self._session, self._session.meter
        trials += trials_to_set_aside(session.ledger, self.plan)
        needed = budget.cost_of(trials, meter.spent, session.experiment.jobs)
        return not budget.shortfalls(needed, budget.left_of(meter.budget, meter.spent))

    def was_asked(self, stage: str, commits: Sequence[str]) -> bool:
        session = self._session
        return bool(session.ledger.state.questions.get(question_key(session.question(stage, commits))))

    def propose(self, brief: ProposalRequest) -> Sequence[str]:
        if not self.proposal:
            parent = brief.parent or self.incumbent
            call = ProposerCall(self._session, self._proposer, self._settings, parent, self._earlier)
            goals = [
                f"In {name}, make the value {suite.goal}. A trial's feedback gives it, and its"
                " reward says only that there was one."
                for name, suite in self.plan.suites.items()
                if suite.goal
            ]
            self.proposal = call.propose(self._program, brief._replace(rules=brief.rules or "\n".join(goals)))
            self._session.recheck_plan()  # an unconfined proposer can reach the grader
        return self.proposal.commits

    def hypothesis(self, candidate: str) -> str:
        return self._store.get(candidate, Commit).message

    def admit(self, candidate: str) -> RoundOutcome | None:
        session, settings = self._session, self._settings
        if any(session.ledger.state.judged.below(f"{candidate}/")):
            return None  # it was admitted before a crash, and a check need not pass twice
        rejection = (
            recorded_rejection(session.ledger, candidate)
            or admission.screen(session, candidate, settings)
            or precheck(session, candidate, settings)
        )
        if not rejection:
            return None
        admission.record_rejection(session, candidate, rejection)
        return RoundOutcome(rejection.result, rejection.reason, candidate)

    def _check_answerable(self, stage: str, commits: Sequence[str], incumbent: str) -> None:
        state = self._session.ledger.state
        if incumbent != protocol.started(state).last_kept:
            asked = state.questions.get(question_key(self._session.question(stage, commits)))
            if not (asked and state.decisions.get(asked)):
                raise _Superseded
