"""Forged freezes and openings of the holdout."""

from msgspec.structs import replace

from rsistore.records.events import Frozen, HoldoutOpened, HoldoutResumed, Merged, SignOff
from rsistore.records.plans import HOLDOUT, RUN
from support.ledgers import refused


@refused("no campaign has started")
def test_a_freeze_before_a_start(ledger):
    return Frozen(SignOff("frozen_candidate", None, ledger.h0.commit, ledger.plan(), None), (ledger.h0,))


@refused("the sign-off")
def test_a_freeze_of_another_harness_than_last_kept(ledger):
    ledger.keep()
    event = ledger.frozen()
    return replace(event, sign_off=replace(event.sign_off, new=ledger.h2.commit))


@refused("the holdout's first arms")
def test_a_freeze_with_a_weaker_harness_in_the_place_of_h0(ledger):
    ledger.keep()
    return replace(ledger.frozen(), arms=(ledger.h2, ledger.h1))


@refused("its one attempt was interrupted")
def test_a_freeze_during_the_attempt(ledger):
    ledger.open_holdout()
    return ledger.frozen()


@refused("it opens once", implied_by="its one attempt was interrupted")
def test_a_freeze_after_the_attempt(ledger):
    ledger.finish()
    return ledger.frozen()


@refused("no campaign has started")
def test_an_opening_before_a_start(ledger):
    question = ledger.question(HOLDOUT, ledger.h0)
    return HoldoutOpened(SignOff("holdout_consumed", None, question, ledger.plan(), None), 1)


@refused("only after the search has ended", implied_by="the holdout's arms")
def test_an_opening_before_the_freeze(ledger):
    ledger.keep()
    return ledger.opened()


@refused("the holdout is spent", implied_by="an earlier asking of the question")
def test_a_second_opening(ledger):
    ledger.finish(sealing={"reuse": "a reason"})
    return ledger.opened(look=2)


@refused("the sign-off")
def test_an_opening_that_rests_on_no_keep(ledger):
    ledger.freeze()
    event = ledger.opened()
    return replace(event, sign_off=replace(event.sign_off, decision=None))


@refused("the holdout's arms")
def test_an_opening_with_an_arm_that_was_not_declared(ledger):
    ledger.freeze()
    return ledger.opened(arms=(ledger.h0, ledger.h1, ledger.h2))


@refused("missing tasks")
def test_an_opening_that_does_not_store_its_tasks(ledger):
    ledger.freeze(holdout=(ledger.task("c", stored=False),))
    return ledger.opened()


@refused("the question:")
def test_an_opening_with_a_picked_seed(ledger):
    ledger.freeze()
    return ledger.opened(seed="lucky")


@refused("were in an earlier attempt")
def test_an_opening_of_tasks_that_a_merged_history_spent(ledger):
    ledger.freeze()
    ledger.add(Merged((), (), questions=(ledger.question(HOLDOUT, ledger.h0, ledger.h2),)))
    return ledger.opened()


@refused("were trained or selected on")
def test_an_opening_of_tasks_that_a_merged_history_trained_on(ledger):
    ledger.freeze()
    question = ledger.question(RUN, ledger.h0, plan=ledger.plan(train="c", holdout="a"))
    ledger.add(Merged((), (), questions=(question,)))
    return ledger.opened()


@refused("which look this is")
def test_a_second_look_that_is_called_the_first(ledger):
    ledger.finish()
    ledger.freeze(sealing={"reuse": "a reason"})
    return ledger.opened(look=1)


@refused("no campaign has started")
def test_a_resume_before_a_start(ledger):
    return HoldoutResumed()


@refused("an open attempt")
def test_a_resume_before_the_opening(ledger):
    ledger.freeze()
    return HoldoutResumed()


@refused("an open attempt")
def test_a_resume_after_the_decision(ledger):
    ledger.finish()
    return HoldoutResumed()
