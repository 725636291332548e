"""Forged questions of `rsis eval`, and forged comparisons against stored trials or of raw numbers."""

from msgspec.structs import replace

from rsistore.records.claims import NoWorse
from rsistore.records.plans import JUDGE, RUN, GateSpec, Plan
from rsistore.records.settings import ModelSettings
from rsistore.records.trials import EVAL, FIRST_FRESH_DRAW, Receipt
from rsistore.rules.evaluations import evaluating
from support.ledgers import STAGES, refused

KELLY = {JUDGE: replace(STAGES[JUDGE], gate=GateSpec("kelly", 1, {"alpha": "0.5", "cap": 8}))}
OTHER_MODEL = ModelSettings("another")


def plan_of(ledger, split="validation", model=OTHER_MODEL, **changes):
    pinned = ledger.objects.get(ledger.campaign.plan, Plan)
    return ledger.put(replace(evaluating(pinned, model, split), **changes))


@refused("use of the holdout")
def test_an_evaluation_on_the_holdout(ledger):
    ledger.start()
    return ledger.asked(EVAL, ledger.h0, plan=plan_of(ledger, "holdout"))


@refused("an evaluation that changes only the plan's model")
def test_an_evaluation_that_calls_the_holdout_validation(ledger):
    ledger.start()
    swapped = ledger.objects.get(ledger.plan(validation="c", holdout="b"), Plan).suites
    return ledger.asked(EVAL, ledger.h0, plan=plan_of(ledger, suites=swapped))


@refused("the arms of an evaluation")
def test_an_evaluation_of_two_harnesses(ledger):
    ledger.start()
    return ledger.asked(EVAL, ledger.h0, ledger.h1, plan=plan_of(ledger))


@refused("the question's plan")
def test_a_comparison_under_an_evaluations_model(ledger):
    ledger.start()
    return ledger.asked(JUDGE, ledger.h0, ledger.h1, plan=plan_of(ledger))


@refused("a decision on a run")
def test_a_decision_on_an_evaluation(ledger):
    ledger.start()
    return ledger.decided(
        ledger.decision(ledger.run_trials(ledger.ask(EVAL, ledger.h0, plan=plan_of(ledger))))
    )


@refused("a question that may take stored trials")
def test_stored_trials_under_the_former_default(ledger):
    ledger.start()
    return ledger.asked(JUDGE, ledger.h0, ledger.h1, stored_incumbent=True)


@refused("a question that may take stored trials")
def test_stored_trials_for_a_margin(ledger):
    ledger.start(stages=KELLY)
    return ledger.asked(JUDGE, ledger.h0, ledger.h1, claim=NoWorse(100_000), stored_incumbent=True)


@refused("a question that may take stored trials")
def test_stored_trials_for_a_run(ledger):
    ledger.start(stages=KELLY)
    return ledger.asked(RUN, ledger.h0, ledger.h1, stored_incumbent=True)


@refused("an earlier asking")
def test_the_same_question_again_with_stored_trials(ledger):
    ledger.start(stages=KELLY)
    ledger.ask(JUDGE, ledger.h0, ledger.h1)
    return ledger.asked(JUDGE, ledger.h0, ledger.h1, stored_incumbent=True)


@refused("an earlier result in")
def test_a_new_trial_in_place_of_a_stored_one_of_the_same_model(ledger):
    ledger.start(stages=KELLY)
    ledger.run_trials(ledger.ask(EVAL, ledger.h0, plan=plan_of(ledger)))
    ledger.run_trials(ledger.ask(EVAL, ledger.h0, plan=plan_of(ledger, model=None)))
    return ledger.recorded(ledger.ask(JUDGE, ledger.h0, ledger.h1, stored_incumbent=True), attempt=1)


@refused("a decision that lists the receipts")
def test_a_keep_that_leaves_out_the_check_for_drift(ledger):
    ledger.start(stages=KELLY)
    question = ledger.ask(JUDGE, ledger.h0, ledger.h1, stored_incumbent=True)
    view, outcomes = ledger.view(question), None
    steps = view.gate.steps(view.case)
    while not (decision := ledger.decision(question)):
        slots = steps.send(outcomes).slots
        for slot in (slot for slot in slots if not view.filled(slot)):
            ledger.add(ledger.recorded(question, at=slot))
        outcomes = [view.gate.classify(view.filled(slot)[1]) for slot in slots]
    stored = [
        one for one in decision.receipts if ledger.objects.get(one, Receipt).slot.draw < FIRST_FRESH_DRAW
    ]
    assert decision.verdict.result == "keep"
    return ledger.decided(replace(decision, receipts=tuple(stored)))


@refused("goal")
def test_a_receipt_that_turns_its_suites_goal_around(ledger):
    suite = ledger.objects.get(ledger.plan(), Plan).suites["suite"]
    ledger.start(suites={"suite": replace(suite, goal="lower")}, stages=KELLY)
    return ledger.recorded(ledger.ask(JUDGE, ledger.h0, ledger.h1), goal="higher", metric="1.0")
