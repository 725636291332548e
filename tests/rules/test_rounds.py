"""Forged proposals and ends of rounds."""

from rsistore.records.events import RoundEnded
from rsistore.records.plans import JUDGE
from rsistore.records.proposals import RoundOutcome
from support.ledgers import refused

NO_EDIT = RoundOutcome("discard", "no_edit")


def compared_in_a_round(ledger):
    ledger.start()
    ledger.add(ledger.proposed())
    return ledger.ask(JUDGE, ledger.h0, ledger.h1)


@refused("its search is over")
def test_a_proposal_after_the_freeze(ledger):
    ledger.freeze()
    return ledger.proposed()


@refused("the proposal's round")
def test_a_proposal_for_a_later_round(ledger):
    ledger.start()
    return ledger.proposed(round=2)


@refused("the proposal's round")
def test_a_proposal_for_another_campaign(ledger):
    ledger.start()
    return ledger.proposed(campaign=2)


@refused("an earlier proposal")
def test_a_second_proposal_in_a_round(ledger):
    ledger.start()
    ledger.add(ledger.proposed())
    return ledger.proposed(proposer="llm")


@refused("a ledger entry for commit")
def test_a_proposal_from_an_unknown_parent(ledger):
    ledger.start()
    return ledger.proposed(parent=ledger.harness(prompt="3").commit)


@refused("a candidate's parent")
def test_a_candidate_with_another_parent_than_its_proposal(ledger):
    ledger.start()
    return ledger.proposed(commits=(ledger.harness((ledger.h1.commit,), prompt="3").commit,))


@refused("its search is over")
def test_a_round_that_ends_after_the_freeze(ledger):
    compared_in_a_round(ledger)
    ledger.add(ledger.frozen())
    return RoundEnded(1, NO_EDIT)


@refused("the round's number")
def test_a_round_that_ends_twice(ledger):
    compared_in_a_round(ledger)
    ledger.add(RoundEnded(1, NO_EDIT))
    return RoundEnded(1, NO_EDIT)


@refused("a proposal in the round")
def test_a_round_with_no_proposal(ledger):
    ledger.start()
    return RoundEnded(1, NO_EDIT)


@refused("the round's decision")
def test_a_round_that_cites_a_decision_that_no_entry_made(ledger):
    decision = ledger.decision(ledger.run_trials(compared_in_a_round(ledger), reward=0))
    return RoundEnded(1, RoundOutcome("discard", "cap", decision=ledger.put(decision)))


@refused("a sign-off for the round's KEEP")
def test_a_round_that_calls_a_discard_a_keep(ledger):
    decision = ledger.decide(compared_in_a_round(ledger), reward=0)
    return RoundEnded(1, RoundOutcome("keep", "better", decision=decision))
