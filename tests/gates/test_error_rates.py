"""The real gates on seeded, simulated tasks."""

from decimal import Decimal

import numpy as np
import pytest

from rsistore.gates.forecasting import worlds
from rsistore.gates.paired import Paired
from rsistore.gates.registry import policies
from rsistore.gates.screened import ScreenedPolicy
from support.gates import case_of, drive, scored, simulate, ten_points_better, unchanged


@pytest.mark.parametrize("policy", ["paired", "explore", "thorough", "screened"])
@pytest.mark.slow
def test_useless_edits_of_a_coin_flip_are_kept_within_the_stated_rate(policy):
    gate = policies()[policy]().gate()
    kept, _ = simulate(gate, unchanged, 400, incumbent=lambda _: np.full(20, 0.5))
    assert 0 < kept <= gate.alpha


def test_a_real_gain_is_kept_though_one_task_is_flaky():
    def edit(rng, chances):
        return np.array([0.5, *[1] * 13, *[0] * 6])

    kept, _ = simulate(Paired(), edit, 200, incumbent=lambda _: np.array([0.5, *[1] * 9, *[0] * 10]))
    assert kept >= 0.98


def test_many_small_wins_that_rare_losses_cancel_are_not_kept():
    rng = np.random.default_rng(0)

    def outcome_of(slot):
        return scored(0.5 / 0.98 * (rng.random() > 0.02) if slot.arm else 0.5)

    results = [drive(Paired(), outcome_of, case_of(seed=str(seed))).verdict.result for seed in range(100)]
    assert results.count("keep") <= 5


def test_screening_spends_a_fraction_of_the_trials_on_useless_edits():
    plain, screened = (
        simulate(policies()[name](alpha=Decimal("0.05")).gate(), unchanged, 30, rounds=10)[1]
        for name in ("paired", "screened")
    )
    assert screened < plain / 2


@pytest.mark.slow
@pytest.mark.long
def test_the_default_over_ten_thousand_comparisons():
    kept, trials = simulate(Paired(), unchanged, 10_000)
    assert kept <= 0.05
    assert trials <= 160
    assert simulate(Paired(), worlds.reshuffled, 10_000)[0] <= 0.05
    assert simulate(Paired(), ten_points_better, 10_000)[0] >= 0.87


@pytest.mark.slow
@pytest.mark.parametrize("edit", [unchanged, worlds.reshuffled])
@pytest.mark.long
def test_campaign_scope_bounds_any_false_keep_in_ten_rounds(edit):
    assert simulate(Paired(), edit, 100, rounds=10)[0] > 0.15
    assert simulate(Paired(scope="campaign"), edit, 400, rounds=10)[0] <= 0.05
    assert simulate(ScreenedPolicy(scope="campaign").gate(), edit, 200, rounds=10)[0] <= 0.05
