"""What the gate benchmarks share: recorded outcomes, kinds of edit, and tables."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

from rsistore.gates.forecasting import worlds
from rsistore.gates.forecasting.worlds import Chances

TASKS = 60
OUTCOMES = Path(__file__).resolve().parents[3] / "shared/data/outcomes"
TERMINAL_BENCH, TAU_BENCH = "terminal_bench_core_0.1.1.csv", "tau_bench_airline.csv"


def recorded_systems(file: str) -> list[Chances]:
    """Each system's share of passes on each task, which the simulations take as the truth."""
    rewards: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with (OUTCOMES / file).open(newline="") as rows:
        for row in csv.DictReader(rows):
            rewards[row["system"]][row["task"]].append(float(row["reward"]))
    shares = ([fmean(tasks[task]) for task in sorted(tasks)] for tasks in rewards.values())
    return [worlds.uncertain(np.array(system)) for system in shares]


def edited(rng: np.random.Generator, chances: Chances, lift: float, narrow: bool) -> Chances:
    if lift == 0:
        return worlds.reshuffled(rng, chances) if narrow else chances
    return worlds.repaired(chances, lift) if narrow else worlds.shifted(chances, lift)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n{title}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
