"""Driving a gate with outcomes that a test chooses."""

from typing import NamedTuple

import numpy as np

from rsistore.gates.base import Case, Outcome
from rsistore.gates.forecasting import worlds
from rsistore.gates.forecasting.simulation import Simulation, task_refs
from rsistore.records.base import scaled
from rsistore.records.trials import Slot, Verdict


class Run(NamedTuple):
    verdict: Verdict
    slots: list[Slot]  # each once, in the order that the gate asked

    @property
    def ending(self):
        return self.verdict.result, self.verdict.reason


def scored(reward, usage=None):
    return Outcome("scored", scaled(reward), usage)


def case_of(tasks=60, seed="demo", **fields):
    return Case(seed, task_refs(tasks), **{"trees": ("incumbent", "candidate", "baseline")} | fields)


def drive(gate, outcome_of, case=None):
    case = case or case_of()
    steps, filled = gate.steps(case), {}
    try:
        need = next(steps)
        while True:
            filled |= {slot: outcome_of(slot) for slot in need.slots if slot not in filled}
            need = steps.send([filled[slot] for slot in need.slots])
    except StopIteration as done:
        assert len(filled) <= gate.most_trials(case)
        return Run(done.value, list(filled))


def differences(*pattern):
    """Outcomes whose pairs differ by this pattern, over and over."""

    def outcome_of(slot):
        difference = pattern[slot.draw % len(pattern)]
        return scored(max(difference if slot.arm else -difference, 0))

    return outcome_of


def simulate(gate, edit, runs, *, rounds=1, incumbent=lambda rng: worlds.typical(rng, 60)):
    """The share of campaigns that keep any of so many edits, and the mean trials of a campaign."""
    kept = trials = 0
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        chances = incumbent(rng)
        simulation = Simulation(rng, task_refs(len(chances)))
        first = simulation.harness(chances)
        edits = (simulation.harness(edit(rng, chances)) for _ in range(rounds))
        kept += any(simulation.ask(gate, [first, each]).result == "keep" for each in edits)
        trials += simulation.trials
    return kept / runs, trials / runs


def unchanged(rng, chances):
    return chances


def ten_points_better(rng, chances):
    return worlds.shifted(chances, 0.1)
