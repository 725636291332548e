import numpy as np
import pytest

from rsistore.gates import power
from rsistore.gates.base import Case, Outcome
from rsistore.gates.forecasting import worlds
from rsistore.gates.forecasting.simulation import Simulation, task_refs
from rsistore.gates.holdout import Holdout, interval, lifts_by_suite
from rsistore.gates.sweep import Sweep
from rsistore.records.plans import TaskRef, suite_of
from support.gates import case_of, drive, scored


def suites(*names, size=20):
    return Case("", [TaskRef(f"{name}/{n}", f"{name}{n}", "") for name in names for n in range(size)])


def by_suite(**lifts):
    return lambda slot: scored(0.5 + slot.arm * lifts[suite_of(slot.task)])


@pytest.mark.parametrize(
    ("lifts", "findings", "reason", "winner"),
    [
        ({"a": 0.3, "b": 0.01}, ["gain", "inconclusive"], "held", 1),
        ({"a": 0.01, "b": -0.01}, ["inconclusive"] * 2, "held", 1),
        ({"a": 0.4, "b": 0.4, "c": -0.2}, ["gain", "gain", "loss"], "loss", 0),
        ({"a": 0.4, "b": -0.01, "c": -0.01}, ["gain", "inconclusive", "inconclusive"], "more_fell", 0),
    ],
)
def test_each_suite_has_its_own_finding(lifts, findings, reason, winner):
    verdict = drive(Holdout(), by_suite(**lifts), suites(*lifts)).verdict
    assert {name: lift.lift / 1e6 for name, lift in verdict.suites.items()} == lifts
    assert [lift.finding for lift in verdict.suites.values()] == findings
    assert (verdict.reason, verdict.winner) == (reason, winner)


def test_copies_of_a_task_do_not_narrow_the_interval():
    copies = Case("", [TaskRef(f"a/{n}", str(n % 5), "") for n in range(100)])
    many, few = (drive(Holdout(), by_suite(a=0.1), case).verdict for case in (copies, suites("a", size=5)))
    assert many.suites == few.suites


def test_one_task_shows_nothing():
    lift = drive(Holdout(), by_suite(a=0.5), suites("a", size=1)).verdict.suites["a"]
    assert (lift.low, lift.high, lift.finding) == (-1_000_000, 1_000_000, "inconclusive")


@pytest.mark.parametrize("tasks", [1, 2, 3, 4, 5, 6, 10, 20, 60])
def test_the_gain_that_is_forecast_is_found_about_four_times_in_five(tasks):
    gain = power.holdout_gain(tasks, repeats=1, variance=0)
    lifted = np.random.default_rng(0).random((1000, tasks)) < (gain or 1)
    found = np.mean([interval(differences)[0] > 0 for differences in lifted.astype(float).tolist()])
    assert found == 0 if gain is None else 0.75 < found < 0.95


def test_with_nothing_kept_the_baseline_is_measured_alone():
    run = drive(Holdout(), lambda slot: scored(slot.draw == 0), case_of(20, arms=1))
    lift = run.verdict.suites["tasks"]
    assert (len(run.slots), run.verdict.winner, lift.baseline, lift.lift) == (60, 0, 333_333, 0)


def test_plumbing_selects_the_baseline():
    def outcome_of(slot):
        return Outcome("plumbing") if (slot.draw, slot.task) == (0, "a/0") else scored(slot.arm)

    verdict = drive(Holdout(), outcome_of, suites("a")).verdict
    assert (verdict.reason, verdict.winner) == ("plumbing", 0)


def test_the_interval_covers_the_lift_on_new_tasks():
    rng = np.random.default_rng(0)
    before = worlds.typical(rng, 5000)
    after, covered = worlds.repaired(before, 0.1), 0
    for _ in range(400):
        simulation, sample = Simulation(rng, task_refs(40)), rng.integers(5000, size=40)
        arms = [simulation.harness(chances[sample]) for chances in (before, after)]
        lift = simulation.ask(Holdout(), arms).suites["tasks"]
        covered += lift.low <= 100_000 <= lift.high
    assert 0.93 <= covered / 400 < 1


def test_the_interval_covers_the_lift_when_tasks_come_in_groups():
    """Twenty passages with six questions each. The edit changes each passage's chance by its own amount."""
    rng, covered = np.random.default_rng(0), {"grouped": 0, "apart": 0}
    tasks = {
        "grouped": [TaskRef(f"a/{n}", str(n), "", group=f"g{n // 6}") for n in range(120)],
        "apart": [TaskRef(f"a/{n}", str(n), "") for n in range(120)],
    }
    for _ in range(600):
        chances = np.stack([np.full(20, 0.45), rng.uniform(0.1, 1, 20)], axis=1).repeat(6, axis=0)
        rewards = (rng.binomial(3, chances) * 1_000_000 // 3).tolist()
        pairs = {f"a/{n}": [pair] for n, pair in enumerate(rewards)}
        for name, refs in tasks.items():
            lift = lifts_by_suite(refs, pairs.get)["a"]
            covered[name] += lift.low <= 100_000 <= lift.high
    assert covered["apart"] / 600 < 0.85 and 0.94 <= covered["grouped"] / 600 < 1


def test_a_sweep_gives_each_arms_mean_and_a_pilot_stops_at_its_limit():
    run = drive(Sweep(repeats=2), lambda slot: scored((slot.arm + slot.draw) / 2), case_of(5))
    assert (len(run.slots), run.verdict.means) == (20, (250_000, 750_000))
    assert len(drive(Sweep(repeats=9, limit=7), lambda _: scored(1), case_of(5, arms=1)).slots) == 7
