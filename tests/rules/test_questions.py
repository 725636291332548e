"""Forged questions, receipts and decisions."""

from msgspec.structs import replace

from rsistore.records.events import Decided
from rsistore.records.plans import HOLDOUT, JUDGE, RUN, GateSpec
from rsistore.records.snapshots import Change
from rsistore.records.trials import Arm, Decision, EnvironmentRun, Fault, Isolation, Slot, Usage, Verdict
from support.ledgers import NOWHERE, STAGES, refused

# Questions


@refused("a known stage with arms")
def test_a_question_of_a_stage_that_the_plan_lacks(ledger):
    return ledger.asked("unknown", ledger.h0)


@refused("a known stage with arms")
def test_a_question_with_no_arm(ledger):
    return ledger.asked(RUN)


@refused("use of the holdout")
def test_the_holdout_asked_without_being_opened(ledger):
    ledger.start()
    return ledger.asked(HOLDOUT, ledger.h0, ledger.h1)


@refused("use of the holdout")
def test_a_comparison_on_holdout_tasks(ledger):
    ledger.start(stages={JUDGE: replace(STAGES[JUDGE], splits=("holdout",))})
    return ledger.asked(JUDGE, ledger.h0, ledger.h1)


@refused("the question:")
def test_a_question_with_a_picked_seed(ledger):
    return ledger.asked(RUN, ledger.h0, seed="lucky")


@refused("an earlier asking")
def test_a_comparison_asked_again(ledger):
    ledger.start()
    ledger.ask(JUDGE, ledger.h0, ledger.h1)
    return ledger.asked(JUDGE, ledger.h0, ledger.h1)


@refused("tasks for the question")
def test_a_question_with_no_task(ledger):
    ledger.start(validation="")
    return ledger.asked(JUDGE, ledger.h0, ledger.h1)


@refused("a ledger entry for commit")
def test_an_arm_that_was_never_committed(ledger):
    return ledger.asked(RUN, ledger.harness(prompt="3"))


@refused("an arm's tree")
def test_an_arm_that_runs_another_commits_tree(ledger):
    return ledger.asked(RUN, Arm(ledger.h1.commit, ledger.h2.tree))


@refused("the question's plan")
def test_a_question_under_another_plan_than_the_campaigns(ledger):
    ledger.start()
    return ledger.asked(JUDGE, ledger.h0, ledger.h1, plan=ledger.plan(seed=2))


@refused("what a run may touch")
def test_a_run_on_validation_tasks(ledger):
    ledger.start(stages={RUN: replace(STAGES[RUN], splits=("validation",))})
    return ledger.asked(RUN, ledger.h0)


@refused("no campaign has started")
def test_a_comparison_before_a_start(ledger):
    return ledger.asked(JUDGE, ledger.h0, ledger.h1)


@refused("its search is over")
def test_a_comparison_after_the_freeze(ledger):
    ledger.freeze()
    return ledger.asked(JUDGE, ledger.h1, ledger.h2)


@refused("outside `harness.editable`")
def test_a_candidate_that_edits_what_it_may_not(ledger):
    ledger.start()
    return ledger.asked(JUDGE, ledger.h0, ledger.commit(prompt="0", tools="0", grader="pass"))


@refused("the incumbent")
def test_a_comparison_with_another_incumbent_than_last_kept(ledger):
    ledger.keep()
    return ledger.asked(JUDGE, ledger.h0, ledger.h2)


@refused("the arm of H0")
def test_a_weaker_harness_in_the_place_of_h0(ledger):
    ledger.start(stages={JUDGE: replace(STAGES[JUDGE], gate=GateSpec("cheaper", 1, {}))})
    return ledger.asked(JUDGE, ledger.h0, ledger.h1, ledger.h2)


# Receipts


@refused("the recorded question")
def test_a_trial_before_its_question(ledger):
    return ledger.recorded(ledger.question(RUN, ledger.h0))


@refused("the question's campaign")
def test_a_trial_for_an_earlier_campaign(ledger):
    question = ledger.ask(RUN, ledger.h0)
    ledger.start()
    return ledger.recorded(question)


@refused("an earlier decision")
def test_a_trial_after_the_decision(ledger):
    ledger.start()
    ledger.decide(question := ledger.ask(JUDGE, ledger.h0, ledger.h1))
    return ledger.recorded(question, at=Slot(0, 9, "suite/b"))


@refused("its search is over")
def test_a_trial_of_a_comparison_after_the_freeze(ledger):
    ledger.start()
    question = ledger.ask(JUDGE, ledger.h0, ledger.h1)
    ledger.add(ledger.frozen())
    return ledger.recorded(question)


@refused("slot in its question")
def test_a_trial_of_an_arm_that_the_question_lacks(ledger):
    return ledger.recorded(ledger.ask(RUN, ledger.h0), slot=Slot(1, 0, "suite/a"))


@refused("slot in its question")
def test_a_trial_of_a_task_that_the_question_lacks(ledger):
    return ledger.recorded(ledger.ask(RUN, ledger.h0), slot=Slot(0, 0, "suite/b"))


@refused("plan, tree, task and seed")
def test_a_trial_under_another_plan(ledger):
    return ledger.recorded(ledger.ask(RUN, ledger.h0), plan=ledger.plan(seed=2))


@refused("plan, tree, task and seed")
def test_a_trial_of_another_tree(ledger):
    return ledger.recorded(ledger.ask(RUN, ledger.h0), tree=ledger.h1.tree)


@refused("plan, tree, task and seed")
def test_a_trial_of_an_easier_task(ledger):
    return ledger.recorded(ledger.ask(RUN, ledger.h0), task=ledger.task("easier").content)


@refused("plan, tree, task and seed")
def test_a_trial_with_a_picked_seed(ledger):
    return ledger.recorded(ledger.ask(RUN, ledger.h0), seed=7)


@refused("sandbox")
def test_a_trial_in_another_sandbox(ledger):
    return ledger.recorded(ledger.ask(RUN, ledger.h0), isolation=Isolation("docker"))


@refused("'s missing objects")
def test_a_trial_whose_output_is_not_stored(ledger):
    return ledger.recorded(ledger.ask(RUN, ledger.h0), output=NOWHERE)


@refused("an earlier result")
def test_a_second_result_for_a_slot(ledger):
    return ledger.recorded(ledger.run_trials(ledger.ask(RUN, ledger.h0)), attempt=1)


@refused("'s attempt")
def test_a_second_attempt_that_hides_the_first(ledger):
    return ledger.recorded(ledger.ask(RUN, ledger.h0), attempt=1)


@refused("a slot that is closed")
def test_a_slot_closed_with_no_outage(ledger):
    return ledger.recorded(ledger.ask(RUN, ledger.h0), ending="closed")


def stored_output(ledger):
    """A question, and the receipt of an output that awaits its grade."""
    question = ledger.ask(RUN, ledger.h0)
    ledger.add(event := ledger.recorded(question, reward=None, ungraded=True))
    return question, event.receipts[0]


@refused("'s stored output")
def test_a_second_run_in_a_slot_that_holds_an_output(ledger):
    return ledger.recorded(stored_output(ledger)[0])


@refused("account of the harness's run")
def test_a_grade_for_another_output_than_the_stored_one(ledger):
    question, output = stored_output(ledger)
    return ledger.recorded(question, grades=output, output=ledger.task("better").content)


@refused("account of the harness's run")
def test_a_grade_for_another_change_than_the_stored_one(ledger):
    question, output = stored_output(ledger)
    blob = ledger.task("better").content
    return ledger.recorded(question, grades=output, change=Change(blob, blob))


@refused("account of the harness's run")
def test_a_grade_for_another_state_than_the_stored_one(ledger):
    question, output = stored_output(ledger)
    state = EnvironmentRun(ledger.task("better").content, None, None)
    return ledger.recorded(question, grades=output, environment=state)


@refused("'s grade")
def test_a_failed_grading_that_frees_the_slot_for_a_second_run(ledger):
    question, output = stored_output(ledger)
    return ledger.recorded(question, grades=output, reward=None, faults=(Fault("verifier", "down"),))


@refused("count of failed gradings")
def test_a_first_failed_grading_that_passes_for_the_second(ledger):
    question, output = stored_output(ledger)
    failed = {"reward": None, "ungraded": True, "faults": (Fault("verifier", "down"),)}
    return ledger.recorded(question, grades=output, failed_gradings=2, **failed)


# Decisions


def decision_on_h1(ledger, **trials):
    ledger.start()
    return ledger.decision(ledger.run_trials(ledger.ask(JUDGE, ledger.h0, ledger.h1), **trials))


def as_keep(decision):
    return replace(decision, verdict=replace(decision.verdict, result="keep", reason="better", winner=1))


@refused("no campaign has started", implied_by="a decision on a run")
def test_a_decision_before_a_start(ledger):
    return Decided(ledger.put(ledger.decision(ledger.run_trials(ledger.ask(RUN, ledger.h0)))), None)


@refused("a decision on a run")
def test_a_decision_on_a_run(ledger):
    ledger.start()
    return ledger.decided(ledger.decision(ledger.run_trials(ledger.ask(RUN, ledger.h0))))


@refused("an earlier decision")
def test_a_question_decided_twice(ledger):
    ledger.add(event := ledger.decided(decision_on_h1(ledger, reward=0)))
    return event


@refused("the verdict", implied_by="a decision that lists the receipts")
def test_a_discard_turned_into_a_keep(ledger):
    return ledger.decided(as_keep(decision_on_h1(ledger, reward=0)))


@refused("the verdict")
def test_a_keep_with_no_trial(ledger):
    ledger.start()
    question = ledger.ask(JUDGE, ledger.h0, ledger.h1)
    return ledger.decided(Decision(question, Verdict("keep", "better", 1), ()))


@refused("the verdict")
def test_a_keep_of_a_harness_whose_tool_calls_were_flagged(ledger):
    return ledger.decided(as_keep(decision_on_h1(ledger, flags=("suite/c",))))


@refused("the verdict")
def test_a_keep_of_a_harness_whose_calls_could_not_be_scanned(ledger):
    return ledger.decided(as_keep(decision_on_h1(ledger, usage=Usage(calls=1))))


@refused("a decision that lists the receipts")
def test_a_decision_that_leaves_out_a_receipt(ledger):
    decision = decision_on_h1(ledger)
    return ledger.decided(replace(decision, receipts=decision.receipts[1:]))


@refused("the sign-off")
def test_a_keep_that_moves_last_kept_to_another_harness(ledger):
    event = ledger.decided(decision_on_h1(ledger))
    return replace(event, sign_off=replace(event.sign_off, new=ledger.h2.commit))


@refused("the incumbent")
def test_a_keep_against_an_incumbent_that_was_replaced_meanwhile(ledger):
    decision = decision_on_h1(ledger)
    ledger.decide(ledger.ask(JUDGE, ledger.h0, ledger.h2))
    return ledger.decided(decision)
