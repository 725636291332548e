"""One comparison: how often each policy but the default keeps each kind of edit, and for how many trials.

Usage: python benchmarks/gates/rounds.py [--runs N]
"""

import argparse
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from common import EDITS, OUTCOMES, TASKS, TAU_BENCH, edited, print_table, recorded_systems, systems_apart

from rsistore.gates.bank import BankedPolicy
from rsistore.gates.base import Case, Gate, Policy, Steps
from rsistore.gates.forecasting import worlds
from rsistore.gates.forecasting.scenarios import Scenario, SimulatedCampaign, SimulatedRound
from rsistore.gates.forecasting.simulation import Simulation, task_refs
from rsistore.gates.forecasting.worlds import Chances
from rsistore.gates.registry import DEFAULT_POLICY, policies
from rsistore.gates.screened import ScreenedPolicy
from rsistore.gates.sweep import Sweep
from rsistore.records.trials import Verdict

Draw = Callable[[np.random.Generator], tuple[Chances, Sequence[Chances]]]
Judge = Callable[[int, Chances, Sequence[Chances]], Iterable[SimulatedRound]]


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
    others = {name: policy for name, policy in policies().items() if name != DEFAULT_POLICY}
    judges = {name: by_policy(policy()) for name, policy in others.items() if policy.reads_only_scores}
    for name, judge in (judges | {"greedy": by_gate(HigherScore())}).items():
        yield [name, *measure(judge, draw, runs)]


def simulated(edits: Iterable[str]) -> Draw:
    def draw(rng: np.random.Generator) -> tuple[Chances, list[Chances]]:
        chances = worlds.typical(rng, TASKS)
        return chances, [edited(rng, chances, *EDITS[edit]) for edit in edits]

    return draw


def recorded_rows(runs: int) -> Iterator[list[str]]:
    better, (airline,) = systems_apart(), recorded_systems(TAU_BENCH)

    def two_systems(rng: np.random.Generator) -> tuple[Chances, list[Chances]]:
        before, after = better[rng.integers(len(better))]
        return before, [before, after]

    def edited_airline(rng: np.random.Generator) -> tuple[Chances, list[Chances]]:
        return airline, [airline, worlds.shifted(airline, 0.1)]

    for left, right in zip(rows(two_systems, runs), rows(edited_airline, runs), strict=True):
        yield left + right[1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    runs = parser.parse_args().runs
    title = f"Kept / trials, {TASKS} tasks, {runs:,} comparisons a cell"
    print_table(title, ["policy", *EDITS], rows(simulated(EDITS), runs))
    if not OUTCOMES.is_dir():
        print(f"\nNo recorded outcomes in {OUTCOMES}")
        return
    header = ["policy", "same system", "a system 0.075-0.125 better", "tau-bench, no change", "broad +0.10"]
    title = f"Kept / trials, recorded outcomes, {runs:,} comparisons a cell"
    print_table(title, header, recorded_rows(runs))


if __name__ == "__main__":
    main()
