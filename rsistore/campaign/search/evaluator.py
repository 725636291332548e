"""Puts a search's questions to the driver, and answers them from the ledger where it can."""

from collections.abc import Sequence

from rsistore.campaign.execution.driver import decide
from rsistore.campaign.execution.session import Session
from rsistore.gates.registry import gate_of
from rsistore.ledger.revisions import tree_of
from rsistore.records.claims import Claim
from rsistore.records.events import Committed
from rsistore.records.plans import JUDGE
from rsistore.records.proposals import RoundOutcome
from rsistore.records.snapshots import Commit, Tree
from rsistore.rules import protocol
from rsistore.rules.claims import further_arms
from rsistore.rules.questions import AskedQuestion
from rsistore.searches.base import StageDecision


class SessionEvaluator:
    def __init__(self, session: Session, incumbent: str | None = None) -> None:
        campaign = protocol.started(session.ledger.state)
        self._session, self._store = session, session.ledger.store
        self.plan, self.baseline = session.plan, campaign.baseline
        self.incumbent = incumbent or campaign.last_kept

    def arms(self, candidate: str, incumbent: str | None = None, claim: Claim | None = None) -> list[str]:
        """Of a comparison: the incumbent, the candidate, and any harness that sets the standard instead."""
        incumbent = incumbent or self.incumbent
        if claim:
            further = further_arms(claim, protocol.started(self._session.ledger.state), self._store)
            return [incumbent, candidate, *(arm.commit for arm in further)]
        wants_baseline = gate_of(self.plan.stages[JUDGE].gate).needs_baseline
        has_moved = self._store.get(incumbent, Commit).tree != self._store.get(self.baseline, Commit).tree
        return [incumbent, candidate, *([self.baseline] if wants_baseline and has_moved else [])]

    def ask(self, stage: str, commits: Sequence[str]) -> StageDecision:
        return StageDecision(*decide(self._session, self._session.ask(stage, commits)))

    def judge(self, candidate: str, incumbent: str | None = None) -> RoundOutcome:
        return self._outcome(self._session.ask(JUDGE, self.arms(candidate, incumbent)), candidate)

    def judge_against_stored(self, candidate: str) -> RoundOutcome:
        return self._outcome(self._session.ask(JUDGE, self.arms(candidate), stored_incumbent=True), candidate)

    def answer(self, candidate: str, claim: Claim) -> RoundOutcome:
        return self._outcome(self._session.ask(JUDGE, self.arms(candidate, claim=claim), claim), candidate)

    def _outcome(self, asked: AskedQuestion, candidate: str) -> RoundOutcome:
        judged = asked.question.arms[1].commit
        if asked.decision_id and judged != candidate:
            return RoundOutcome("discard", "repeated", candidate)
        decision_id, decision = decide(self._session, asked)
        result, reason = decision.verdict.result, decision.verdict.reason
        return RoundOutcome(
            "discard" if result == "measured" else result, reason, judged, decision_id, asked.id
        )

    def compose(self, edits: Sequence[str]) -> str | None:
        ledger = self._session.ledger
        base = tree_of(ledger, self.incumbent)
        changes = [
            (path, tree.files.get(path))
            for tree in (tree_of(ledger, edit) for edit in edits)
            for path in tree.changed_paths(base)
        ]
        if len(dict(changes)) < len(changes):
            return None
        files = {path: file for path, file in (base.files | dict(changes)).items() if file}
        parts = [self._store.get(edit, Commit) for edit in edits]
        # It takes its parts' time, so that a round which is played again makes the same commit.
        message, time_ms = " + ".join(part.subject for part in parts), max(part.time_ms for part in parts)
        composed = self._store.put(Commit(self._store.put(Tree(files)), tuple(edits), message, time_ms))
        if ledger.state.commits.get(composed) is None:
            ledger.append(Committed(composed, moves_head=False))
        return composed

    def warn(self, message: str) -> None:
        self._session.experiment.observer.warn(message)
