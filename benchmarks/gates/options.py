"""Campaign scope, cheaper at equal quality, and the holdout's interval.

Usage: python benchmarks/gates/options.py [--runs N]
"""

import argparse
from collections.abc import Iterator
from decimal import Decimal

import numpy as np
from common import TASKS, edited, print_table

from rsistore.gates.base import CANDIDATE, Outcome
from rsistore.gates.cheaper import CheaperPolicy
from rsistore.gates.forecasting import worlds
from rsistore.gates.forecasting.simulation import SimulatedHarness, Simulation, task_refs
from rsistore.gates.holdout import Holdout
from rsistore.gates.kelly import Kelly
from rsistore.records.base import ONE
from rsistore.records.plans import JUDGE
from rsistore.records.trials import Slot, Usage

MEDIAN_TOKENS = 10_000


def scope_rows(runs: int) -> Iterator[list[str]]:
    """A gain is tried as the first comparison, and again after ten useless ones."""
    tasks, campaigns = task_refs(TASKS), 4 * runs
    for gate in (Kelly(), Kelly(scope="campaign")):
        results = []
        for seed in range(campaigns):
            rng = np.random.default_rng(seed)
            simulation, chances = Simulation(rng, tasks), worlds.typical(rng, TASKS)
            incumbent, better = simulation.harness(chances), simulation.harness(worlds.shifted(chances, 0.1))
            first = simulation.ask(gate, [incumbent, better], JUDGE, tasks, quick=True)
            simulation.decided.clear()
            useless = [simulation.harness(edited(rng, chances, 0, number % 2 > 0)) for number in range(10)]
            kept = [
                simulation.ask(gate, [incumbent, edit], JUDGE, tasks, quick=True).winner for edit in useless
            ]
            last = simulation.ask(gate, [incumbent, better], JUDGE, tasks, quick=True)
            results.append((any(kept), first.result == "keep", last.result == "keep"))
        yield [gate.scope, f"{campaigns:,}", *(f"{share:.1%}" for share in np.mean(results, axis=0))]


class Metered(Simulation):
    """Lognormal tokens, with a spread of 0.6 between tasks and 0.4 between a task's trials."""

    def __init__(self, rng: np.random.Generator, saving: float) -> None:
        tasks = task_refs(TASKS)
        super().__init__(rng, tasks)
        self._rng, self._saving = rng, saving
        self._usual = {task.name: MEDIAN_TOKENS * rng.lognormal(0, 0.6) for task in tasks}

    def trial(self, harness: SimulatedHarness, slot: Slot) -> Outcome:
        tokens = self._usual[slot.task] * self._rng.lognormal(0, 0.4)
        tokens *= 1 - self._saving if slot.arm == CANDIDATE else 1
        return super().trial(harness, slot)._replace(usage=Usage(1, round(tokens), 0, 0))


def cheaper_rows(runs: int) -> Iterator[list[str]]:
    gate = CheaperPolicy(limit=Decimal(4 * MEDIAN_TOKENS)).gate()

    def cell(lift: float, saving: float) -> str:
        results = []
        for seed in range(runs):
            rng = np.random.default_rng(seed)
            simulation, chances = Metered(rng, saving), worlds.typical(rng, TASKS)
            arms = [simulation.harness(each) for each in (chances, edited(rng, chances, lift, False))]
            results.append((simulation.ask(gate, arms).result == "keep", simulation.trials))
        return "{:.1%} / {:.0f}".format(*np.mean(results, axis=0))

    for lift in (0, -0.05, -0.1):
        yield [f"{lift:+.2f}", *(cell(lift, saving) for saving in (0, 0.1, 0.2))]


def holdout_rows(runs: int) -> Iterator[list[str]]:
    """The sealed tasks are a sample of a large population, whose lift the interval should cover."""
    rng = np.random.default_rng(0)
    population = worlds.typical(rng, 20_000)

    def cell(size: int, lift: float, narrow: bool) -> str:
        after, results = edited(rng, population, lift, narrow), []
        for _ in range(runs):
            simulation, sample = Simulation(rng, task_refs(size)), rng.integers(len(population), size=size)
            arms = [simulation.harness(each[sample]) for each in (population, after)]
            (result,) = simulation.ask(Holdout(), arms).suites.values()
            covered = result.low <= lift * ONE <= result.high
            results.append((covered, result.finding == "gain", (result.high - result.low) / (2 * ONE)))
        return "{:.1%} / {:.1%} / {:.2f}".format(*np.mean(results, axis=0))

    for size in (20, 60, 200):
        yield [str(size), *(cell(size, lift, narrow) for lift in (0, 0.1) for narrow in (False, True))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    runs = parser.parse_args().runs
    print(f"{runs:,} runs a cell")
    header = [
        "scope",
        "campaigns",
        "ten useless edits: any kept",
        "broad +0.10, first",
        "broad +0.10, eleventh",
    ]
    print_table("Kept, by scope", header, scope_rows(runs))
    header = ["change of score", "no saving", "10% cheaper", "20% cheaper"]
    print_table("Cheaper: kept / trials", header, cheaper_rows(runs))
    header = ["sealed tasks", "no change", "reshuffle", "broad +0.10", "narrow +0.10"]
    print_table("Holdout: interval covers the lift / finds a gain / half-width", header, holdout_rows(runs))


if __name__ == "__main__":
    main()
