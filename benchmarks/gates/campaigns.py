"""Whole campaigns at an equal budget: each strategy's final true lift, and its false keeps.

Usage: python benchmarks/gates/campaigns.py [--runs N] [--only STRATEGY ...] [--mixes-only]
"""

import argparse
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import strategies
from by_gepa import by_gepa
from common import OUTCOMES, TASKS, TAU_BENCH, TERMINAL_BENCH, print_table, recorded_systems
from strategies import Campaign, Mix, SeparateScreen, Strategy, Terms, betting, gated

from rsistore.gates.bank import BankedPolicy
from rsistore.gates.forecasting import worlds
from rsistore.gates.forecasting.worlds import Chances
from rsistore.gates.kelly import Kelly, KellyPolicy
from rsistore.gates.paired import Explore, Paired, PairedPolicy, Thorough
from rsistore.gates.screened import ScreenedPolicy
from rsistore.records.plans import JUDGE
from rsistore.searches import banking

# These are assumed, not measured.
MIXED: Mix = {-0.1: 0.1, -0.05: 0.15, -0.02: 0.15, 0: 0.4, 0.05: 0.1, 0.1: 0.07, 0.15: 0.03}
HARMFUL: Mix = {-0.1: 0.2, -0.05: 0.25, -0.02: 0.2, 0: 0.3, 0.05: 0.025, 0.1: 0.0175, 0.15: 0.0075}
SMALL_GAINS: Mix = {-0.1: 0.05, -0.05: 0.1, -0.02: 0.15, 0: 0.3, 0.02: 0.3, 0.05: 0.1}

# With each, its share of the runs: most go to the closest contest, and fewest to what is slow.
STRATEGIES: dict[str, tuple[Strategy, float]] = {
    "default": (strategies.looping(KellyPolicy(), banking.WHEN_SHORT_OF_TRIALS), 1),
    "banked": (strategies.looping(BankedPolicy(), banking.SEARCH), 1),
    "greedy": (strategies.greedy, 1),
    "paired": (betting(PairedPolicy().gate()), 0.5),
    "screened": (gated(ScreenedPolicy().gate()), 0.125),
    "GEPA, current_best": (by_gepa(candidate_selection_strategy="current_best"), 0.04),
    "GEPA": (by_gepa(), 0.04),
    "default, never screening": (betting(Kelly()), 0.5),
    "screened, alpha 0.2": (gated(ScreenedPolicy(alpha=Decimal("0.2")).gate()), 0.125),
    "explore": (betting(Explore().gate()), 0.5),
    "thorough": (betting(Thorough().gate()), 0.5),
    "screen on train": (gated(SeparateScreen(), Paired()), 0.125),
    "reuse in the test": (strategies.reusing, 0.125),
    "racing": (strategies.racing, 0.125),
}
MAIN = list(STRATEGIES)[:6]


class Column(NamedTuple):
    terms: Terms
    start: Callable[[np.random.Generator], Chances] = lambda rng: worlds.typical(rng, TASKS)

    def campaigns(self, strategy: Strategy, runs: int) -> Iterator[Campaign]:
        for seed in range(max(runs, 2)):
            campaign = Campaign(seed, self.start(np.random.default_rng(seed)), self.terms)
            strategy(campaign)
            yield campaign


MIXES = {
    "mixed": Column(Terms(MIXED)),
    "mostly harmful": Column(Terms(HARMFUL)),
    "small gains": Column(Terms(SMALL_GAINS)),
}


def other_columns() -> dict[str, Column]:
    def one_of(file: str) -> Column:
        systems = recorded_systems(file)
        return Column(Terms(MIXED), lambda rng: systems[rng.integers(len(systems))])

    simulated = {
        "a proposal costs 120 trials": Column(Terms(MIXED, proposal_cost=120)),
        "ten rounds, no budget": Column(Terms(MIXED, trials=10**9, rounds=10)),
    }
    if not OUTCOMES.is_dir():
        print(f"\nNo recorded outcomes in {OUTCOMES}")
        return simulated
    return {"Terminal-Bench": one_of(TERMINAL_BENCH), "tau-bench": one_of(TAU_BENCH)} | simulated


def print_lifts(title: str, columns: Mapping[str, Column], runs: Mapping[str, int]) -> None:
    def row(name: str) -> list[str]:
        cells, errors = [], []
        for column in columns.values():
            ended = column.campaigns(STRATEGIES[name][0], runs[name])
            lifts, false_keeps = np.array([(each.lift, each.false_keeps) for each in ended]).T
            cells.append(f"{lifts.mean():.3f} / {false_keeps.mean():.2f}")
            errors.append(lifts.std(ddof=1) / np.sqrt(len(lifts)))
        return [name, *cells, f"{len(lifts):,}", f"{max(errors):.3f}"]

    print_table(title, ["strategy", *columns, "campaigns", "error of a lift"], map(row, runs))


def bound_rows(names: Sequence[str], runs: int) -> Iterator[list[str]]:
    """Every edit is useless, so every move of `last_kept` is a false one."""
    for name in names:
        verdicts = [
            decision.verdict.result
            for campaign in Column(Terms({0: 1})).campaigns(STRATEGIES[name][0], runs)
            for question, decision in campaign.simulation.decided
            if question.stage == JUDGE
        ]
        yield [name, f"{len(verdicts):,}", f"{verdicts.count('keep') / max(len(verdicts), 1):.1%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=800)
    parser.add_argument("--only", nargs="+", choices=STRATEGIES, default=list(STRATEGIES))
    parser.add_argument("--mixes-only", action="store_true", help="Print only the first table.")
    arguments = parser.parse_args()
    runs = {name: round(arguments.runs * STRATEGIES[name][1]) for name in arguments.only}
    print_lifts("Final lift / false keeps, 3,600 trials", MIXES, runs)
    if arguments.mixes_only:
        return
    fewer = {name: min(runs[name], arguments.runs // 8) for name in runs if name in MAIN}
    print_lifts("The mixed proposals, in other settings", other_columns(), fewer)
    bounded = [name for name in runs if name in ("default", "paired", "screened", "banked")]
    print_table(
        "Only useless edits", ["policy", "comparisons", "kept"], bound_rows(bounded, arguments.runs // 4)
    )


if __name__ == "__main__":
    main()
