"""The checks that no entry can break: those of the index, the live files, the witness and a reader."""

import pytest

from rsistore.errors import Refused
from rsistore.records.plans import JUDGE
from rsistore.records.trials import Decision, Receipt
from rsistore.rules import protocol
from rsistore.rules.state import SlotState
from support.ledgers import APPROVER, OWNER, HandLedger


@pytest.fixture
def ledger():
    return HandLedger()


@pytest.mark.parametrize("step", ["freeze", "approve", "open"])
def test_a_sign_off_replays_each_keep_in_case_the_index_was_changed(ledger, step):
    ledger.freeze(sealing={"approvers": (APPROVER.public_key,)} if step == "approve" else {})
    kept = ledger.objects.get(ledger.campaign.keeps[0], Decision)
    slot = ledger.objects.get(kept.receipts[0], Receipt).slot
    other = ledger.receipt(kept.question, at=slot, elapsed_ms=1)
    ledger.state.slots[ledger.view(kept.question).key(slot)] = SlotState(other, 1, True)
    event = {"freeze": ledger.frozen, "approve": ledger.approved, "open": ledger.opened}[step]()
    with pytest.raises(Refused, match="lists the receipts"):
        ledger.add(event, by=APPROVER if step == "approve" else OWNER)


def test_a_refused_entry_leaves_the_state_as_it_was(ledger):
    ledger.start()
    before = ledger.state.summary
    with pytest.raises(Refused):
        ledger.ask(JUDGE, ledger.h1, ledger.h2)
    assert ledger.state.summary == before


def test_live_files_must_match_the_plan():
    protocol.check_plan_unchanged([])
    with pytest.raises(Refused, match=r"a; b; c \(and 1 more\)"):
        protocol.check_plan_unchanged(["a", "b", "c", "d"])


def test_only_an_open_attempt_resumes(ledger):
    ledger.freeze()
    with pytest.raises(Refused, match="no holdout attempt"):
        protocol.check_resumable(ledger.campaign, witnessed=True)


def test_an_attempt_resumes_only_where_the_witness_saw_it(ledger):
    ledger.open_holdout()
    assert protocol.check_resumable(ledger.campaign, witnessed=True) == ledger.campaign.holdout_consumed
    with pytest.raises(Refused, match="not the store"):
        protocol.check_resumable(ledger.campaign, witnessed=False)


def test_holdout_trials_are_shown_only_after_the_decision(ledger):
    ledger.open_holdout()
    view = ledger.view(ledger.campaign.holdout_consumed)
    with pytest.raises(Refused, match="no holdout trial is shown"):
        protocol.check_visible(ledger.state, view.id, view.question)
    ledger.decide(view.id)
    protocol.check_visible(ledger.state, view.id, view.question)
