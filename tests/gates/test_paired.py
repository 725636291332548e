import copy
from decimal import Decimal
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rsistore.gates.base import CANDIDATE, INCUMBENT, Outcome
from rsistore.gates.paired import Bet, Paired
from rsistore.records.trials import Slot
from support.gates import case_of, differences, drive, scored


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.floats(-1, 1), max_size=60), st.floats(0.01, 1), st.floats(0.01, 1))
def test_a_pair_with_no_expected_gain_leaves_the_expected_wealth_as_it_was(history, win, loss):
    """This, with wealth that stays positive, is all that the bound rests on."""
    bet = Bet(Paired())
    if any(bet.add(difference) for difference in history):
        return
    won, lost = copy.copy(bet), copy.copy(bet)
    won.add(win)
    lost.add(-loss)
    assert lost.wealth > 0
    assert (loss * won.wealth + win * lost.wealth) / (win + loss) == pytest.approx(bet.wealth)


def test_a_verdict_counts_what_was_won_and_lost():
    verdict = drive(Paired(cap=4), differences(1, -0.5, 0, 1)).verdict
    assert (verdict.winner, verdict.means) == (INCUMBENT, (125_000, 500_000))
    assert (verdict.figures["won"], verdict.figures["lost"]) == (2, 1)


def test_trials_that_run_ahead_are_those_that_are_read_next():
    need = next(Paired().steps(case_of()))
    assert [*need.slots, *islice(need.ahead, 18)] == drive(Paired(), differences(0)).slots[:20]


@pytest.mark.parametrize("arm", [INCUMBENT, CANDIDATE])
def test_plumbing_in_either_arm_bars_a_keep(arm):
    def outcome_of(slot):
        return Outcome("plumbing") if (slot.arm, slot.draw) == (arm, 12) else scored(slot.arm)

    assert drive(Paired(), outcome_of).ending == ("discard", "plumbing")


def test_closing_the_incumbents_slots_counts_against_the_candidate():
    run = drive(Paired(), lambda slot: scored(1) if slot.arm else Outcome("closed"))
    assert (run.verdict.result, run.verdict.figures["lost"]) == ("discard", 11)


def test_a_cap_too_small_for_any_keep_is_known_beforehand():
    for cap in range(1, 9):
        kept = drive(Paired(cap=cap), differences(1)).verdict.result == "keep"
        assert Paired(cap=cap).can_keep() == kept == (cap >= 5)


def test_a_deterministic_harness_runs_each_task_once_and_the_differing_ones_twice():
    case = case_of(10, deterministic=True)
    improved = {task.name for task in case.tasks[:4]}
    run = drive(Paired(), lambda slot: scored(slot.arm and slot.task in improved), case)
    assert run.ending == ("keep", "better")
    assert run.verdict.figures["pairs"] > 10
    again = {slot for slot in run.slots if slot.draw}
    assert again == {Slot(arm, 1, task) for arm in (INCUMBENT, CANDIDATE) for task in improved}


def test_a_noisy_harness_declared_deterministic_is_caught_by_the_second_run():
    rng = np.random.default_rng(0)
    cases = (case_of(20, str(seed), deterministic=True) for seed in range(200))
    reasons = [drive(Paired(), lambda _: scored(rng.random() < 0.5), case).verdict.reason for case in cases]
    assert reasons.count("plumbing") > 30
    assert "better" not in reasons


def test_campaign_scope_shares_out_alpha_and_never_runs_out():
    shares = [Paired(scope="campaign").alpha_of(number) for number in range(1, 100_000)]
    assert sum(shares[:10]) == pytest.approx(0.025)
    assert min(shares) > 0
    assert 0.0499 < sum(shares) < 0.05


def test_campaign_scope_asks_more_of_each_later_question_even_if_none_was_decided():
    runs = [drive(Paired(scope="campaign"), differences(1), case_of(number=number)) for number in (1, 10, 90)]
    needed = [run.verdict.figures["wealth"] / 1e6 for run in runs]
    assert all(least <= wealth < 2 * least for least, wealth in zip((220, 760, 19_800), needed, strict=True))


@pytest.mark.parametrize("name", ["000007", "tasks/000007", "tasks"])
@pytest.mark.parametrize("failure", [scored(0.99), Outcome("unscored"), Outcome("closed")])
def test_a_failed_must_pass_task_discards_before_any_pair(name, failure):
    run = drive(
        Paired(must_pass=(name,)), lambda slot: failure if slot.task[-2:] == "07" else scored(slot.arm)
    )
    assert run.ending == ("discard", "must_pass")
    assert run.verdict.figures == {"must_pass_failed": 1}
    assert {slot.arm for slot in run.slots} == {CANDIDATE}


def test_a_passed_must_pass_trial_is_no_evidence_in_the_test():
    plain, guarded = (
        drive(gate, differences(1)) for gate in (Paired(), Paired(must_pass=("000032", "tasks/000032")))
    )
    assert guarded.verdict == plain.verdict
    assert guarded.slots[1:] == plain.slots


@pytest.mark.parametrize("value", ["0", "1", "-0.1", "NaN", "Infinity", "5"])
@pytest.mark.parametrize("key", ["alpha", "target", "beta"])
def test_a_setting_outside_its_range_is_named(key, value):
    with pytest.raises(ValueError, match=key):
        Paired(**{key: Decimal(value)})
