"""What the gate benchmarks share: recorded outcomes, kinds of edit, and tables."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import permutations
from pathlib import Path
from statistics import fmean

import numpy as np

from rsistore.gates.forecasting import worlds
from rsistore.gates.forecasting.worlds import Chances

TASKS = 60
OUTCOMES = Path(__file__).resolve().parents[3] / "shared/data/outcomes"
TERMINAL_BENCH, TAU_BENCH = "terminal_bench_core_0.1.1.csv", "tau_bench_airline.csv"

# Each edit's lift, and whether it is narrow.
EDITS = {
    "no change": (0, False),
    "reshuffle": (0, True),
    "broad -0.10": (-0.1, False),
    "broad +0.05": (0.05, False),
    "broad +0.10": (0.1, False),
    "narrow +0.10": (0.1, True),
    "broad +0.20": (0.2, False),
}


def recorded_systems(file: str) -> list[Chances]:
    """Each system's share of passes on each task, which the simulations take as the truth."""
    rewards: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with (OUTCOMES / file).open(newline="") as rows:
        for row in csv.DictReader(rows):
            rewards[row["system"]][row["task"]].append(float(row["reward"]))
    shares = ([fmean(tasks[task]) for task in sorted(tasks)] for tasks in rewards.values())
    return [worlds.uncertain(np.array(system)) for system in shares]


def systems_apart() -> list[tuple[Chances, Chances]]:
    """The pairs of Terminal-Bench systems of which the second is about 0.10 better."""
    pairs = permutations(recorded_systems(TERMINAL_BENCH), 2)
    return [(a, b) for a, b in pairs if 0.075 <= round((b - a).mean(), 3) <= 0.125]


def edited(rng: np.random.Generator, chances: Chances, lift: float, narrow: bool) -> Chances:
    if lift == 0:
        return worlds.reshuffled(rng, chances) if narrow else chances
    return worlds.repaired(chances, lift) if narrow else worlds.shifted(chances, lift)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n{title}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
