"""Whole campaigns at an equal budget: each strategy's final true lift, and its false keeps.

Usage: python benchmarks/gates/campaigns.py [--runs N] [--only STRATEGY ...]
"""

import argparse
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import strategies
from common import OUTCOMES, TASKS, TAU_BENCH, TERMINAL_BENCH, print_table, recorded_systems
from strategies import BUDGET, Campaign, Mix, ScreenAlone, Strategy, by_gepa, gated

from rsistore.gates import worlds
from rsistore.gates.paired import Paired
from rsistore.gates.policies import Explore, PairedPolicy, ScreenedPolicy, Thorough
from rsistore.gates.worlds import Chances

# These are assumed, not measured.
MIXED: Mix = {-0.1: 0.1, -0.05: 0.15, -0.02: 0.15, 0: 0.4, 0.05: 0.1, 0.1: 0.07, 0.15: 0.03}
HARMFUL: Mix = {-0.1: 0.2, -0.05: 0.25, -0.02: 0.2, 0: 0.3, 0.05: 0.025, 0.1: 0.0175, 0.15: 0.0075}
SMALL_GAINS: Mix = {-0.1: 0.05, -0.05: 0.1, -0.02: 0.15, 0: 0.3, 0.02: 0.3, 0.05: 0.1}

STRATEGIES: dict[str, Strategy] = {
    "screened": gated(ScreenedPolicy().gate()),
    "screened, alpha 0.05": gated(ScreenedPolicy(alpha=Decimal("0.05")).gate()),
    "paired": gated(PairedPolicy().gate()),
    "explore": gated(Explore().gate()),
    "thorough": gated(Thorough().gate()),
    "greedy": strategies.greedy,
    "GEPA": by_gepa(),
    "GEPA, current_best": by_gepa(candidate_selection_strategy="current_best"),
    "separate screen": gated(ScreenAlone(cap=180), Paired()),
    "reuse": strategies.reusing,
    "racing": strategies.racing,
    "banking": strategies.banking,
}


class Column(NamedTuple):
    start: Callable[[np.random.Generator], Chances]
    mix: Mix = MIXED
    proposal_cost: int = 8


def columns() -> dict[str, Column]:
    def typical(rng: np.random.Generator) -> Chances:
        return worlds.typical(rng, TASKS)

    def one_of(file: str) -> Column:
        systems = recorded_systems(file)
        return Column(lambda rng: systems[rng.integers(len(systems))])

    simulated = {
        "mixed": Column(typical),
        "mostly harmful": Column(typical, HARMFUL),
        "small gains": Column(typical, SMALL_GAINS),
        "costly proposals": Column(typical, proposal_cost=120),
    }
    if not OUTCOMES.is_dir():
        print(f"No recorded outcomes in {OUTCOMES}")
        return simulated
    return simulated | {"Terminal-Bench": one_of(TERMINAL_BENCH), "tau-bench": one_of(TAU_BENCH)}


def measure(strategy: Strategy, column: Column, runs: int) -> tuple[float, float, float]:
    """The mean lift, its standard error, and the mean number of false keeps."""
    results = []
    for seed in range(runs):
        campaign = Campaign(seed, column.start(np.random.default_rng(seed)), column.mix, column.proposal_cost)
        strategy(campaign)
        results.append((campaign.lift, campaign.false_keeps))
    lifts, false_keeps = np.array(results).T
    return lifts.mean(), lifts.std() / np.sqrt(runs), false_keeps.mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--only", nargs="+", choices=STRATEGIES, default=list(STRATEGIES))
    arguments, table = parser.parse_args(), columns()

    def rows() -> Iterator[list[str]]:
        for name in arguments.only:
            cells = [measure(STRATEGIES[name], column, arguments.runs) for column in table.values()]
            worst_error = max(error for _, error, _ in cells)
            yield [name, *(f"{lift:.3f} / {false:.2f}" for lift, _, false in cells), f"{worst_error:.3f}"]

    title = f"Final lift / false keeps, {BUDGET:,} trials, {arguments.runs:,} campaigns a cell"
    print_table(title, ["strategy", *table, "standard error of a lift, at most"], rows())


if __name__ == "__main__":
    main()
