"""Forged labels."""

from rsistore.records.events import Labelled
from rsistore.records.plans import RUN
from rsistore.records.trials import Fault
from support.ledgers import refused


@refused("a recorded result for the label")
def test_a_label_on_a_trial_that_was_never_recorded(ledger):
    return Labelled(ledger.receipt(ledger.ask(RUN, ledger.h0)), "pass", None)


@refused("a recorded result for the label")
def test_a_label_on_another_result_than_the_slots(ledger):
    question = ledger.ask(RUN, ledger.h0)
    ledger.add(ledger.recorded(question))
    return Labelled(ledger.receipt(question, reward=1), "pass", None)


@refused("a recorded result for the label")
def test_a_label_on_an_outage(ledger):
    ledger.add(batch := ledger.recorded(ledger.ask(RUN, ledger.h0), faults=(Fault("provider", "down"),)))
    return Labelled(batch.receipts[0], "fail", None)


@refused("no holdout trial is shown")
def test_a_label_on_a_sealed_trial(ledger):
    ledger.open_holdout()
    ledger.add(batch := ledger.recorded(ledger.campaign.holdout_consumed))
    return Labelled(batch.receipts[0], "pass", None)
