"""Forged questions and answers of `--no-worse`, `--suite` and `--accept`."""

from msgspec.structs import replace

from rsistore.records.claims import Accepted, BetterOn, NoWorse
from rsistore.records.plans import JUDGE, GateSpec, Plan
from rsistore.records.trials import Decision, Verdict
from support.ledgers import STAGES, refused

NO_WORSE = NoWorse(100_000)
KELLY = {JUDGE: replace(STAGES[JUDGE], gate=GateSpec("kelly", 1, {"alpha": "0.5", "cap": 8}))}


def start_two_suites(ledger):
    suite = ledger.objects.get(ledger.plan(), Plan).suites["suite"]
    other = replace(suite, train=(), holdout=(), validation=(replace(ledger.task("d"), name="other/d"),))
    ledger.start(suites={"suite": suite, "other": other}, stages=KELLY)


def keep_as_no_worse(ledger):
    ledger.start(stages=KELLY)
    ledger.decide(ledger.ask(JUDGE, ledger.h0, ledger.h1, claim=NO_WORSE))
    assert ledger.campaign.last_kept == ledger.h1.commit


@refused("the stage of a claim")
def test_a_claim_in_a_stage_that_measures(ledger):
    ledger.start(stages={"probe": replace(STAGES[JUDGE], moves=None)})
    return ledger.asked("probe", ledger.h0, ledger.h1, claim=NO_WORSE)


@refused("no campaign has started")
def test_a_claim_before_the_campaign(ledger):
    draft = ledger.plan(baseline=None, stages=KELLY)
    return ledger.asked(JUDGE, ledger.h0, ledger.h1, plan=draft, claim=NO_WORSE)


@refused("a gate that takes claims")
def test_a_claim_under_a_gate_that_asks_about_cost(ledger):
    ledger.start(stages={JUDGE: replace(STAGES[JUDGE], gate=GateSpec("cheaper", 1, {}))})
    return ledger.asked(JUDGE, ledger.h0, ledger.h1, claim=Accepted("why not"))


@refused("the harnesses of a claim")
def test_accepting_the_incumbent(ledger):
    ledger.start()
    return ledger.asked(JUDGE, ledger.h0, ledger.h0, claim=Accepted("why not"))


@refused("the arm of the last gain")
def test_a_margin_held_against_a_harness_that_was_kept_as_no_worse(ledger):
    keep_as_no_worse(ledger)
    return ledger.asked(JUDGE, ledger.h1, ledger.h2, claim=NO_WORSE)


@refused("the arm of the last gain")
def test_a_margin_held_against_a_harness_that_was_accepted(ledger):
    ledger.start()
    ledger.decide(ledger.ask(JUDGE, ledger.h0, ledger.h1, claim=Accepted("why not")))
    return ledger.asked(JUDGE, ledger.h1, ledger.h2, claim=NO_WORSE)


@refused("the arm of the last gain")
def test_a_margin_held_against_h0_after_a_gain(ledger):
    ledger.keep()
    return ledger.asked(JUDGE, ledger.h1, ledger.h2, ledger.h0, claim=NO_WORSE)


@refused("a margin between 0 and 1")
def test_a_margin_that_any_harness_meets(ledger):
    ledger.start()
    return ledger.asked(JUDGE, ledger.h0, ledger.h1, claim=NoWorse(1_000_000))


@refused("a margin between 0 and 1")
def test_the_plain_question_again_as_a_margin_of_nothing(ledger):
    ledger.start()
    return ledger.asked(JUDGE, ledger.h0, ledger.h1, claim=NoWorse(0))


@refused("one of several suites")
def test_a_suite_that_the_plan_lacks(ledger):
    start_two_suites(ledger)
    return ledger.asked(JUDGE, ledger.h0, ledger.h1, claim=BetterOn("unknown"))


@refused("one of several suites")
def test_the_plain_question_again_as_one_about_the_only_suite(ledger):
    ledger.start()
    return ledger.asked(JUDGE, ledger.h0, ledger.h1, claim=BetterOn("suite"))


@refused("a reason for accepting")
def test_an_acceptance_with_no_reason(ledger):
    ledger.start()
    return ledger.asked(JUDGE, ledger.h0, ledger.h1, claim=Accepted(" "))


@refused("an earlier asking")
def test_a_claim_asked_again(ledger):
    ledger.start()
    ledger.ask(JUDGE, ledger.h0, ledger.h1, claim=NO_WORSE)
    return ledger.asked(JUDGE, ledger.h0, ledger.h1, claim=NO_WORSE)


@refused("an earlier quarantine of the edit")
def test_accepting_an_edit_that_was_quarantined(ledger):
    ledger.start()
    ledger.decide(ledger.ask(JUDGE, ledger.h0, ledger.h1), flags=("suite/c",))
    return ledger.asked(JUDGE, ledger.h0, ledger.h1, claim=Accepted("why not"))


@refused("an earlier quarantine of the edit")
def test_accepting_an_edit_that_was_quarantined_before_the_incumbent_moved(ledger):
    ledger.start()
    ledger.decide(ledger.ask(JUDGE, ledger.h0, ledger.h1), flags=("suite/c",))
    ledger.decide(ledger.ask(JUDGE, ledger.h0, ledger.h2, claim=Accepted("another edit")))
    return ledger.asked(JUDGE, ledger.h2, ledger.h1, claim=Accepted("why not"))


@refused("the verdict")
def test_a_pass_as_no_worse_that_is_recorded_as_a_gain(ledger):
    ledger.start(stages=KELLY)
    decision = ledger.decision(ledger.run_trials(ledger.ask(JUDGE, ledger.h0, ledger.h1, claim=NO_WORSE)))
    return ledger.decided(replace(decision, verdict=replace(decision.verdict, reason="better")))


@refused("the verdict")
def test_a_plain_question_answered_by_acceptance(ledger):
    ledger.start(stages=KELLY)
    question = ledger.ask(JUDGE, ledger.h0, ledger.h1)
    return ledger.decided(Decision(question, Verdict("keep", "accepted", 1), ()))


@refused("a decision that lists the receipts")
def test_a_keep_that_leaves_out_the_guards_trials(ledger):
    start_two_suites(ledger)
    decision = ledger.decision(
        ledger.run_trials(ledger.ask(JUDGE, ledger.h0, ledger.h1, claim=BetterOn("suite")))
    )
    assert decision.verdict.result == "keep"
    return ledger.decided(
        replace(decision, receipts=decision.receipts[: 2 * decision.verdict.figures["pairs"]])
    )
