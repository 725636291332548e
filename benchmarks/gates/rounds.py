"""One comparison: how often each policy keeps each kind of edit, and for how many trials.

Usage: python benchmarks/gates/rounds.py [--runs N]
"""

import argparse
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import permutations

import numpy as np
from common import OUTCOMES, TASKS, TAU_BENCH, TERMINAL_BENCH, edited, print_table, recorded_systems

from rsistore.gates.bank import BankedPolicy
from rsistore.gates.base import Case, Gate, Policy, Steps
from rsistore.gates.forecasting import worlds
from rsistore.gates.forecasting.scenarios import Scenario, SimulatedCampaign, SimulatedRound
from rsistore.gates.forecasting.simulation import Simulation, task_refs
from rsistore.gates.forecasting.worlds import Chances
from rsistore.gates.paired import PairedPolicy
from rsistore.gates.registry import DEFAULT_POLICY, policies
from rsistore.gates.screened import ScreenedPolicy
from rsistore.gates.sweep import Sweep
from rsistore.records.trials import Verdict

Draw = Callable[[np.random.Generator], tuple[Chances, Sequence[Chances]]]
Judge = Callable[[int, Chances, Sequence[Chances]], Iterable[SimulatedRound]]

EDITS = {
    "no change": (0, False),
    "reshuffle": (0, True),
    "broad -0.10": (-0.1, False),
    "broad +0.05": (0.05, False),
    "broad +0.10": (0.1, False),
    "narrow +0.10": (0.1, True),
    "broad +0.20": (0.2, False),
}


class HigherScore(Gate, frozen=True):
    """One sweep of each arm, and the higher score wins."""

    def steps(self, case: Case) -> Steps:
        before, after = (yield from Sweep().steps(case)).means
        return Verdict("keep" if after > before else "discard", "")


def by_gate(gate: Gate) -> Judge:
    def judge(seed: int, chances: Chances, candidates: Sequence[Chances]) -> Iterator[SimulatedRound]:
        simulation = Simulation(np.random.default_rng([1, seed]), task_refs(len(chances)))
        for candidate in candidates:
            before = simulation.trials
            verdict = simulation.ask(gate, [simulation.harness(each) for each in (chances, candidate)])
            yield SimulatedRound(verdict.result == "keep", simulation.trials - before)

    return judge


def by_policy(policy: Policy) -> Judge:
    """For a policy that reads train, train is a copy of validation."""

    def judge(seed: int, chances: Chances, candidates: Sequence[Chances]) -> Iterator[SimulatedRound]:
        campaign = SimulatedCampaign(policy, Scenario(len(chances), len(chances)), np.tile(chances, 2), seed)
        if isinstance(policy, ScreenedPolicy | BankedPolicy):  # they remember, so give them a past
            rng = np.random.default_rng([2, seed])
            for number in range(10):
                campaign.round(np.tile(edited(rng, chances, 0, number % 2 > 0), 2))
        return (campaign.round(np.tile(candidate, 2), forget=True) for candidate in candidates)

    return judge


def measure(judge: Judge, draw: Draw, runs: int) -> list[str]:
    """`draw` gives an incumbent and a candidate for each column."""
    results = [list(judge(seed, *draw(np.random.default_rng(seed)))) for seed in range(runs)]
    return [f"{kept:.1%} / {trials:.0f}" for kept, trials in np.mean(results, axis=0)]


def rows(draw: Draw, runs: int) -> Iterator[list[str]]:
    judges = {name: by_policy(policy()) for name, policy in policies().items() if policy.reads_only_scores}
    for name, judge in (judges | {"greedy": by_gate(HigherScore())}).items():
        yield [name, *measure(judge, draw, runs)]


def simulated(edits: Iterable[str]) -> Draw:
    def draw(rng: np.random.Generator) -> tuple[Chances, list[Chances]]:
        chances = worlds.typical(rng, TASKS)
        return chances, [edited(rng, chances, *EDITS[edit]) for edit in edits]

    return draw


def recorded_rows(runs: int) -> Iterator[list[str]]:
    systems, (airline,) = recorded_systems(TERMINAL_BENCH), recorded_systems(TAU_BENCH)
    better = [(a, b) for a, b in permutations(systems, 2) if 0.075 <= round((b - a).mean(), 3) <= 0.125]

    def two_systems(rng: np.random.Generator) -> tuple[Chances, list[Chances]]:
        before, after = better[rng.integers(len(better))]
        return before, [before, after]

    def edited_airline(rng: np.random.Generator) -> tuple[Chances, list[Chances]]:
        return airline, [airline, worlds.shifted(airline, 0.1)]

    for left, right in zip(rows(two_systems, runs), rows(edited_airline, runs), strict=True):
        yield left + right[1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000)
    runs = parser.parse_args().runs
    edits = ["no change", "reshuffle", "broad +0.10"]
    row = [DEFAULT_POLICY, *measure(by_gate(PairedPolicy().gate()), simulated(edits), runs)]
    print_table(f"Kept / trials, {TASKS} tasks, {runs:,} comparisons a cell", ["policy", *edits], [row])
    title = f"Kept / trials, {TASKS} tasks, {runs // 20:,} comparisons a cell"
    print_table(title, ["policy", *EDITS], rows(simulated(EDITS), runs // 20))
    if not OUTCOMES.is_dir():
        print(f"\nNo recorded outcomes in {OUTCOMES}")
        return
    header = ["policy", "same system", "a system 0.075-0.125 better", "tau-bench, no change", "broad +0.10"]
    title = f"Kept / trials, recorded outcomes, {runs // 20:,} comparisons a cell"
    print_table(title, header, recorded_rows(runs // 20))


if __name__ == "__main__":
    main()
