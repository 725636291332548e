"""Edges of the gates at which a slip would keep or select a harness wrongly, or change a stored verdict."""

from decimal import Decimal

import pytest

from rsistore.gates.base import CANDIDATE, INCUMBENT, Outcome
from rsistore.gates.cheaper import CheaperPolicy
from rsistore.gates.holdout import Holdout, interval, lift_of, selection_reason
from rsistore.gates.paired import Bet, Paired
from rsistore.gates.presets.bounded import Bounded
from rsistore.gates.presets.noise_band import NoiseBand
from rsistore.records.trials import Lift, Usage
from support.gates import case_of, drive, scored
from support.presets import Played, knows


def test_the_stake_is_never_all_the_wealth():
    bet = Bet(Paired(cap=2))
    bet.add(-1)
    assert bet.wealth == pytest.approx(0.1)


def test_a_margin_that_any_harness_would_meet_is_refused():
    with pytest.raises(ValueError, match="margin"):
        Paired(margin=Decimal(1))


def test_a_verdict_counts_each_arms_unscored_trials():
    unscored = {(INCUMBENT, 0), (CANDIDATE, 1), (CANDIDATE, 2)}
    run = drive(Paired(cap=5), lambda at: Outcome("unscored") if (at.arm, at.draw) in unscored else scored(0))
    assert (run.verdict.figures["incumbent_unscored"], run.verdict.figures["candidate_unscored"]) == (1, 2)


def test_trials_that_both_arms_leave_unscored_are_not_held_against_the_candidate():
    assert drive(Paired(), lambda _: Outcome("unscored")).ending == ("discard", "futile")


def test_the_coverage_test_stops_at_a_wealth_of_20():
    run = drive(Paired(), lambda slot: Outcome("unscored") if slot.arm and slot.draw >= 16 else scored(0))
    assert (run.verdict.reason, run.verdict.figures["pairs"]) == ("coverage", 24)  # 0.99**16 * 1.49**8 = 20.7


def test_a_closed_slot_counts_as_the_dearest_trial_that_there_can_be():
    def pairs_until_kept(first):
        def outcome_of(slot):
            if slot.draw == 0:
                return first[slot.arm]
            return scored(slot.arm, Usage(1, 500 if slot.arm else 1000, 0, 0))

        run = drive(CheaperPolicy(limit=Decimal(4000)).gate(), outcome_of)
        assert run.verdict.result == "keep"
        return run.verdict.figures["pairs"]

    free, dearest = scored(1, Usage()), scored(0, Usage(1, 4000, 0, 0))
    assert pairs_until_kept([free, Outcome("closed")]) == pairs_until_kept([free, dearest])


@pytest.mark.parametrize(
    ("lifts", "reason"),
    [((0,), "held"), ((-1, 0), "more_fell"), ((-1, 1), "held"), ((-1, -1, 1), "more_fell")],
)
def test_a_suite_that_did_not_move_neither_fell_nor_rose(lifts, reason):
    assert selection_reason([Lift(9, 0, 0, lift, -9, 9, "inconclusive") for lift in lifts]) == reason


@pytest.mark.parametrize(("sign", "finding"), [(1, "gain"), (-1, "loss")])
def test_an_interval_that_touches_zero_finds_nothing(sign, finding):
    half = 75_922  # the interval's half width on 20 equal differences
    findings = [lift_of([[(500_000, 500_000 + sign * lift)]] * 20).finding for lift in (half, half + 1)]
    assert findings == ["inconclusive", finding]


def test_two_tasks_can_show_no_gain():
    assert interval([1, 1]) == (-1, 1)


def test_a_deterministic_harness_runs_each_holdout_task_once():
    run = drive(Holdout(), lambda _: scored(1), case_of(deterministic=True))
    assert {slot.draw for slot in run.slots} == {0}


@pytest.mark.parametrize(("successor", "result"), [(knows(7, 100), "keep"), (knows(6, 100), "discard")])
def test_bounded_keeps_only_what_its_rerun_confirms(successor, result):
    played, baseline = Played(Bounded(), validation=10), knows(5, 100)
    played.ask("probe", baseline, knows(7, 100))
    assert played.ask("judge", baseline, successor).result == result


def test_noise_bands_floor_is_one_band_below_the_baseline():
    played, baseline, edit = Played(NoiseBand(), train=60, validation=30), knows(20), knows(60)
    played.ask("calibrate_train", baseline)
    figures = played.ask("calibrate_validation", baseline).figures
    played.ask("sweep_train", baseline, edit)
    assert played.ask("judge", baseline, edit).figures["floor"] == figures["mean"] - figures["band"]
