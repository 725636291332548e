"""What the rounds so far proposed and found. A loop reads each from the store only once."""

from collections.abc import Iterator
from functools import cache
from statistics import fmean

from rsistore.ledger.reader import History
from rsistore.ledger.revisions import tree_of
from rsistore.proposers.base import EarlierEdit
from rsistore.proposers.digests import cut
from rsistore.queries.rejected import recorded_rejection
from rsistore.records.base import ONE
from rsistore.records.plans import JUDGE, RUN
from rsistore.records.proposals import Proposal, RoundOutcome
from rsistore.records.snapshots import Commit
from rsistore.records.trials import Decision, Question, Slot
from rsistore.rules import protocol
from rsistore.rules.state import asking_key, round_key
from rsistore.store.diffs import diff_trees, patch_of

DIFF_CHARACTERS = 200_000


class EarlierRounds:
    """For as long as one command holds the ledger. It remembers only what later entries cannot change."""

    def __init__(self, history: History) -> None:
        self._history, self._state, self._store = history, history.state, history.store
        self._campaign = protocol.started(history.state)
        self._proposals: list[Proposal] = []
        self._train_scores: dict[str, float] = {}
        self._commit, self._decided = cache(self._commit_named), cache(self._decision_named)
        self._diff, self._train_key = cache(self._diff_between), cache(self._train_key_of)

    def proposals(self) -> list[Proposal]:
        """The campaign's, oldest first. The last may be of a round that has not ended."""
        while found := self._state.proposals.get(round_key(self._campaign.number, len(self._proposals) + 1)):
            self._proposals.append(self._store.get(found, Proposal))
        return list(self._proposals)

    def decisions(self) -> list[tuple[Question, Decision]]:
        """Those that ended a round."""
        outcomes = self._state.rounds_of(self._campaign.number)
        return [self._decided(outcome.decision) for outcome in outcomes if outcome.decision]

    def attempts(self) -> list[EarlierEdit]:
        """The rounds so far, and the edits that were judged by hand, oldest first."""
        rounds = list(zip(self.proposals(), self._state.rounds_of(self._campaign.number), strict=False))
        proposed = {commit for proposal, _ in rounds for commit in proposal.commits}
        proposed |= {outcome.commit for _, outcome in rounds if outcome.commit}
        by_hand = list(self._judged_besides(proposed))
        found: list[EarlierEdit] = []
        for proposal, outcome in rounds:
            made_ms = max((self._commit(commit).time_ms for commit in proposal.commits), default=0)
            while by_hand and self._commit(by_hand[0].commit).time_ms < made_ms:
                found.append(by_hand.pop(0))
            found += self._of_round(proposal, outcome)
        return found + by_hand

    def train_score(self, commit: str) -> float | None:
        """None until every train task has run."""
        if commit not in self._train_scores:
            if not (question_id := self._state.questions.get(self._train_key(commit))):
                return None
            asked, rewards = self._history.asked(question_id), []
            slots = [Slot(0, 0, task) for task in asked.tasks]
            for slot in reversed(slots):  # a partial sweep leaves out the last ones
                if not (filled := asked.filled(slot)):
                    return None
                rewards.append(filled[1].reward or 0)
            self._train_scores[commit] = fmean(rewards) / ONE
        return self._train_scores[commit]

    def _of_round(self, proposal: Proposal, outcome: RoundOutcome) -> Iterator[EarlierEdit]:
        if not proposal.commits:
            yield EarlierEdit("", outcome.result, note=proposal.failure or "")
        for commit in proposal.commits:
            verdict, note = self._verdict_on(commit, outcome), ""
            if rejection := recorded_rejection(self._history, commit):
                verdict, note = rejection.result, rejection.for_proposer
            elif outcome.reason == "repeated":
                note = "this harness was judged before"
            yield self._attempt(proposal.parent, commit, verdict, note)

    def _verdict_on(self, commit: str, outcome: RoundOutcome) -> str:
        """A round's outcome names one candidate. Another may be part of it, or have its own comparison."""
        if outcome.commit and commit in (outcome.commit, *self._commit(outcome.commit).parents):
            return outcome.result
        verdicts = (self._decided(judged)[1].verdict for judged in self._state.judged.below(f"{commit}/"))
        return next((verdict.result for verdict in verdicts if verdict.result != "measured"), "discard")

    def _judged_besides(self, proposed: set[str]) -> Iterator[EarlierEdit]:
        for dated in self._state.decisions_of(self._campaign.number):
            question, decision = self._decided(dated.id)
            if question.stage == JUDGE and question.arms[0] != question.arms[1]:
                incumbent, candidate = question.arms[0], question.arms[decision.verdict.winner or 1]
                if candidate.commit not in proposed:
                    yield self._attempt(incumbent.commit, candidate.commit, decision.verdict.result)

    def _attempt(self, parent: str, commit: str, verdict: str, note: str = "") -> EarlierEdit:
        if verdict == "quarantine":  # its text may hold a hidden task's
            return EarlierEdit(commit, verdict, note=note)
        message, diff = self._commit(commit).message, self._diff(parent, commit)
        return EarlierEdit(commit, verdict, message, diff, note, self.train_score(commit))

    def _commit_named(self, commit: str) -> Commit:
        return self._store.get(commit, Commit)

    def _decision_named(self, decision_id: str) -> tuple[Question, Decision]:
        decision = self._store.get(decision_id, Decision)
        return self._store.get(decision.question, Question), decision

    def _diff_between(self, parent: str, commit: str) -> str:
        trees = tree_of(self._history, parent), tree_of(self._history, commit)
        return cut(patch_of(diff_trees(self._store, *trees)), DIFF_CHARACTERS)

    def _train_key_of(self, commit: str) -> str:
        return asking_key(self._campaign.number, self._campaign.plan, RUN, [self._commit(commit).tree])
