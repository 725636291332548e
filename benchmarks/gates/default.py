"""The default gate: gains, `--no-worse`, the suite guard, deterministic harnesses and the lift's interval.

Usage: python benchmarks/gates/default.py [--runs N] [TABLE]...
"""

import argparse
import random
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from common import EDITS, OUTCOMES, TASKS, TAU_BENCH, edited, print_table, recorded_systems, systems_apart

from rsistore.gates.base import Case, Gate, Outcome, feed
from rsistore.gates.forecasting import worlds
from rsistore.gates.forecasting.simulation import Simulation, task_refs
from rsistore.gates.forecasting.worlds import Chances
from rsistore.gates.kelly import GOAL_TARGET, Kelly
from rsistore.gates.paired import Paired
from rsistore.records.base import ONE, scaled
from rsistore.records.claims import Claim, NoWorse
from rsistore.records.plans import TaskRef
from rsistore.records.trials import Slot

Harnesses = Callable[[np.random.Generator], tuple[Chances, Chances]]  # draws an incumbent and a candidate

NO_WORSE = NoWorse(scaled(0.1))


class Cell(NamedTuple):
    """One figure of a table: a kind of edit, and the question that is asked of it."""

    harnesses: Harnesses
    tasks: Sequence[TaskRef] = task_refs(TASKS)
    claim: Claim | None = None
    deterministic: bool = False
    gate: Gate = Kelly()

    def comparisons(self, runs: int) -> Iterator[tuple[Simulation, float]]:
        """Each with its true lift."""
        for seed in range(runs):
            rng = np.random.default_rng(seed)
            before, after = self.harnesses(rng)
            simulation = Simulation(rng, self.tasks, self.deterministic)
            simulation.ask(self.gate, [*map(simulation.harness, (before, after))], claim=self.claim)
            yield simulation, float((after - before).mean())

    def rate(self, runs: int, reasons: Sequence[str] = ("better", "no_worse")) -> str:
        ended = [
            (one.decided[0][1].verdict.reason in reasons, one.trials) for one, _ in self.comparisons(runs)
        ]
        return "{:.1%} / {:.0f}".format(*np.mean(ended, axis=0))

    def coverage(self, runs: int) -> str:
        found = [(one.estimate(self.gate).interval, lift) for one, lift in self.comparisons(runs)]
        measures = [(low <= round(lift, 6) <= high, (high - low) / 2) for (low, high), lift in found]
        return "{:.1%} / {:.2f}".format(*np.mean(measures, axis=0))


def typical(lift: float, narrow: bool = False, tasks: int = TASKS) -> Harnesses:
    return lambda rng: (chances := worlds.typical(rng, tasks), edited(rng, chances, lift, narrow))


def gains(runs: int) -> None:
    rows = [["kelly", *(Cell(typical(*edit)).rate(runs) for edit in EDITS.values())]]
    print_table(f"Kept / trials, {runs:,} comparisons a cell", ["policy", *EDITS], rows)


def no_worse(runs: int) -> None:
    edits = {name: EDITS[name] for name in ("no change", "reshuffle", "broad -0.10")}
    edits["narrow -0.10"] = (-0.1, True)
    row = [Cell(typical(*edit), claim=NO_WORSE).rate(runs) for edit in edits.values()]
    print_table(f"No worse: passed / trials, {runs:,} comparisons a cell", list(edits), [row])


def suite_guard(runs: int) -> None:
    """A suite of 100 gains, and one of 10 falls from 1.00 or stays as it is."""

    def two_suites(lift: float, falls_to: float | None) -> Harnesses:
        def draw(rng: np.random.Generator) -> tuple[Chances, Chances]:
            before, after = typical(lift, tasks=100)(rng)
            small = worlds.typical(rng, 10) if falls_to is None else np.ones(10)
            return np.append(before, small), np.append(after, small * (1 if falls_to is None else falls_to))

        return draw

    apart, together = [*task_refs(100, "main"), *task_refs(10, "safety")], task_refs(110)
    falls = {"+0.10, and to 0.00": (0.1, 0), "+0.30, and to 0.00": (0.3, 0), "+0.30, and to 0.50": (0.3, 0.5)}
    row = [Cell(two_suites(*fall), apart).rate(runs, ["suite_worse"]) for fall in falls.values()]
    print_table(f"Discarded as suite_worse / trials, {runs:,} comparisons a cell", list(falls), [row])
    row = [Cell(two_suites(0.11, None), tasks).rate(runs) for tasks in (apart, together)]
    print_table("A harmless +0.10: kept / trials", ["two suites", "as one, with no guard"], [row])


def deterministic(runs: int) -> None:
    """A re-roll draws each task's result afresh. A flaky harness does so at each trial, against its word."""

    def rolled(lift: float) -> Harnesses:
        def draw(rng: np.random.Generator) -> tuple[Chances, Chances]:
            before, after = ((rng.random(TASKS) < chances) * 1.0 for chances in typical(lift)(rng))
            return before, after

        return draw

    def narrow(rng: np.random.Generator) -> tuple[Chances, Chances]:
        return (np.arange(1500) < 900) * 1.0, (np.arange(1500) < 920) * 1.0

    def row(gate: Gate, runs: int) -> list[str]:
        cells = [
            Cell(one, deterministic=True, gate=gate) for one in (rolled(0), typical(0, True), rolled(0.2))
        ]
        many = Cell(narrow, task_refs(1500), deterministic=True, gate=gate)
        return [gate.name, f"{runs:,}", *(cell.rate(runs) for cell in cells), many.rate(max(runs // 50, 1))]

    header = [
        "policy",
        "comparisons",
        "re-roll",
        "flaky reshuffle",
        "re-roll +0.20",
        "20 won of 1,500 (a fiftieth)",
    ]
    print_table(
        "Deterministic: kept / trials", header, [row(Kelly(), runs), row(Paired(), max(runs // 10, 1))]
    )


def stored(runs: int) -> None:
    """The incumbent has eight stored trials of each task. Drift moves both harnesses after those have run."""
    tasks = task_refs(TASKS)

    def cell(lift: float, narrow: bool = False, drift: float = 0) -> str:
        ended = []
        for seed in range(runs):
            rng = np.random.default_rng(seed)
            then = worlds.typical(rng, TASKS)
            passed = (rng.random((8, TASKS)) < then).tolist()
            trials = {
                Slot(0, draw, task.name): Outcome("scored", ONE * passed[draw][number])
                for draw in range(8)
                for number, task in enumerate(tasks)
            }
            now, simulation = worlds.shifted(then, drift), Simulation(rng, tasks)
            arms = [*map(simulation.harness, (now, edited(rng, now, lift, narrow)))]
            ended.append((simulation.ask(Kelly(), arms, stored=trials).result == "keep", simulation.trials))
        return "{:.1%} / {:.0f}".format(*np.mean(ended, axis=0))

    cells = {name: cell(*EDITS[name]) for name in ("no change", "reshuffle", "broad +0.10")}
    cells |= {f"no change, drift {drift:+.2f}": cell(0, drift=drift) for drift in (0.1, 0.2)}
    print_table(f"Stored incumbent: kept / new trials, {runs:,} a cell", list(cells), [list(cells.values())])


def goal(runs: int) -> None:
    """Each run's number is normal, and the candidate's is better by so many standard deviations."""
    gate, tasks = Kelly(target=GOAL_TARGET), task_refs(TASKS)

    def comparison(seed: int, gain: float) -> tuple[bool, int]:
        noise, drawn = random.Random(seed), {}

        def outcome_of(slot: Slot) -> Outcome:
            return drawn.setdefault(slot, Outcome("scored", ONE, value=noise.gauss(gain * slot.arm, 1)))

        return feed(gate.steps(Case(str(seed), tasks, all_raw=True)), outcome_of).result == "keep", len(drawn)

    def row(gain: float, runs: int) -> list[str]:
        kept, trials = np.array([comparison(seed, gain) for seed in range(runs)]).T
        return [
            f"{gain:g}",
            f"{runs:,}",
            f"{kept.mean():.1%}",
            f"{(kept * (trials <= 40)).mean():.1%}",
            f"{trials.mean():.0f}",
        ]

    header = ["gain", "comparisons", "kept", "kept within 40 runs", "runs"]
    print_table(
        "Raw numbers",
        header,
        [row(2, runs), row(0, runs), row(1, max(runs // 10, 1)), row(0.5, max(runs // 10, 1))],
    )


def intervals(runs: int) -> None:
    runs = max(runs // 10, 1)
    edits = {name: EDITS[name] for name in ("no change", "broad -0.10", "broad +0.10", "broad +0.20")}
    row = [Cell(typical(*edit)).coverage(runs) for edit in edits.values()]
    print_table(f"The interval covers the lift / half-width, {runs:,} comparisons a cell", list(edits), [row])


def recorded(runs: int) -> None:
    if not OUTCOMES.is_dir():
        print(f"\nNo recorded outcomes in {OUTCOMES}")
        return
    apart, (airline,) = systems_apart(), recorded_systems(TAU_BENCH)
    better, many, few = worlds.shifted(airline, 0.1), task_refs(len(apart[0][0])), task_refs(len(airline))
    cells = {
        "same system": Cell(lambda rng: (one := apart[rng.integers(len(apart))][0], one), many),
        "a system 0.075-0.125 better": Cell(lambda rng: apart[rng.integers(len(apart))], many),
        "tau-bench, no change": Cell(lambda rng: (airline, airline), few),
        "broad +0.10": Cell(lambda rng: (airline, better), few),
    }
    rows = [["kelly", *(cell.rate(runs) for cell in cells.values())]]
    print_table(f"Kept / trials, recorded outcomes, {runs:,} comparisons a cell", ["policy", *cells], rows)


TABLES = {
    table.__name__: table
    for table in (gains, no_worse, suite_guard, deterministic, stored, goal, intervals, recorded)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"Any of {', '.join(TABLES)}.")
    arguments = parser.parse_args()
    for name in arguments.tables or TABLES:
        TABLES[name](arguments.runs)


if __name__ == "__main__":
    main()
