from decimal import Decimal
from functools import partial

import numpy as np
import pytest

from rsistore.gates.cheaper import CheaperPolicy
from rsistore.gates.forecasting import worlds
from rsistore.gates.forecasting.policies import compare_policies
from rsistore.gates.forecasting.scenarios import Scenario
from rsistore.gates.forecasting.simulation import Simulation, task_refs
from rsistore.gates.paired import Explore, PairedPolicy


def forecasts(chosen, **setting):
    table = compare_policies(chosen, Scenario(**{"train": 0, "validation": 60} | setting))
    return {each.policy: each for each in table}


def test_a_forecast_is_near_the_measured_rates():
    # The must-pass suite has the name of the simulated one, and must not count.
    table = forecasts(PairedPolicy(must_pass=("tasks",)), trials=3600)
    paired = table["paired"]
    assert [name for name, each in table.items() if each.chosen] == ["paired"] == list(table)[:1]
    assert 0.01 < paired.false_keep_rate <= paired.bound == 0.05
    assert paired.power == pytest.approx(0.875, abs=0.05)
    assert paired.useless_trials == pytest.approx(170, rel=0.1)
    assert paired.rounds == pytest.approx(3600 / 170, abs=2)
    assert table["screened"].rounds > 2 * paired.rounds
    assert table["thorough"].power > paired.power > table["screened"].power


def test_no_keep_is_possible_from_a_perfect_baseline():
    table = forecasts(PairedPolicy(), baseline=1.0)
    assert not any(table[name].keep_is_possible for name in ("paired", "explore", "thorough", "screened"))


def test_a_budget_below_the_shortest_keep_makes_none_possible():
    table = forecasts(PairedPolicy(), trials=20)
    assert (table["paired"].keep_is_possible, table["explore"].keep_is_possible) == (False, True)


def test_a_deterministic_harness_costs_about_its_tasks():
    table = forecasts(PairedPolicy(), validation=20, deterministic=True)
    assert table["paired"].useless_trials < 25
    assert table["paired"].power > 0.8


def test_policies_that_cannot_be_simulated_are_left_out():
    assert "paired" not in forecasts(PairedPolicy(), validation=0)
    assert next(iter(forecasts(CheaperPolicy(limit=Decimal(9)), validation=2, baseline=1.0))) == "kelly"


@pytest.mark.parametrize("lift", [-0.1, 0.02, 0.2])
@pytest.mark.parametrize("edit", [worlds.shifted, worlds.repaired])
def test_a_simulated_edit_has_the_lift_that_it_claims(edit, lift):
    for seed in range(50):
        before = worlds.typical(np.random.default_rng(seed), 60)
        after = edit(before, lift)
        assert after.mean() - before.mean() == pytest.approx(lift)
        assert 0 <= after.min() <= after.max() <= 1


def test_the_short_cut_agrees_with_the_gate_itself():
    def rates(decide):
        rng = np.random.default_rng(0)
        simulation, chances = Simulation(rng, tasks), worlds.typical(rng, 60)
        arms = [simulation.harness(each) for each in (chances, worlds.shifted(chances, 0.07))]
        kept = [decide(simulation, gate, arms, "judge", tasks).winner for _ in range(300)]
        return np.mean(kept), simulation.trials

    gate, tasks = Explore().gate(), task_refs(60)
    assert rates(partial(Simulation.ask, quick=True)) == pytest.approx(rates(Simulation.ask), rel=0.12)
