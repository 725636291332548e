"""Forged approvals and merges."""

from rsistore.records.events import Approved, Merged
from support.ledgers import APPROVER, OWNER, STRANGER, refused

BOTH = {"approvers": (OWNER.public_key, APPROVER.public_key)}


@refused("nobody could approve")
def test_a_freeze_by_the_only_approver(ledger):
    ledger.keep(sealing={"approvers": (OWNER.public_key,)})
    return ledger.frozen()


@refused("only after the search has ended")
def test_an_approval_before_the_freeze(ledger):
    ledger.keep(sealing=BOTH)
    return ledger.entry(ledger.approved(), by=APPROVER)


@refused("the holdout is spent")
def test_an_approval_after_the_opening(ledger):
    ledger.freeze(sealing={"approvers": (APPROVER.public_key, STRANGER.public_key)})
    ledger.add(ledger.approved(), by=APPROVER)
    ledger.add(ledger.opened())
    return ledger.entry(ledger.approved(), by=STRANGER)


@refused("asks for no second sign-off", implied_by="your key is not among")
def test_an_approval_that_the_plan_does_not_ask_for(ledger):
    ledger.freeze()
    return ledger.entry(ledger.approved(), by=APPROVER)


@refused("must be someone else's")
def test_an_approval_by_whoever_froze(ledger):
    ledger.freeze(sealing=BOTH)
    return ledger.entry(ledger.approved(), by=OWNER)


@refused("your key is not among")
def test_an_approval_by_a_stranger(ledger):
    ledger.freeze(sealing=BOTH)
    return ledger.entry(ledger.approved(), by=STRANGER)


@refused("what is approved")
def test_an_approval_of_another_candidate(ledger):
    ledger.freeze(sealing=BOTH)
    return ledger.entry(Approved(ledger.campaign.plan, ledger.h2.commit), by=APPROVER)


@refused("an earlier approval")
def test_a_second_approval_by_one_key(ledger):
    ledger.freeze(sealing=BOTH)
    ledger.add(ledger.approved(), by=APPROVER)
    return ledger.entry(ledger.approved(), by=APPROVER)


@refused("needs a second person")
def test_an_opening_with_no_approval(ledger):
    ledger.freeze(sealing=BOTH)
    return ledger.opened()


@refused("needs a second person")
def test_an_opening_with_the_approval_of_an_earlier_freeze(ledger):
    ledger.freeze(sealing=BOTH)
    ledger.add(ledger.approved(), by=APPROVER)
    ledger.add(ledger.frozen(checkpoints=(0, 1)))
    return ledger.opened()


@refused("a known stage")
def test_a_merged_question_of_a_stage_that_its_plan_lacks(ledger):
    return Merged((), (), questions=(ledger.question("unknown", ledger.h0),))
