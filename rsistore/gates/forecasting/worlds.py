"""Simulated harnesses and edits. A harness is its chance of passing each task."""

import numpy as np
from numpy.typing import NDArray

Chances = NDArray[np.float64]

_NEARLY = 1e-4


def typical(rng: np.random.Generator, tasks: int) -> Chances:
    """Most tasks nearly always pass or nearly always fail, as in public results of agents."""
    return uncertain(rng.beta(0.2, 0.25, tasks))


def uncertain(chances: Chances) -> Chances:
    return np.clip(chances, _NEARLY, 1 - _NEARLY)


def shifted(chances: Chances, lift: float) -> Chances:
    """A broad edit: every task's odds change by one factor. It mostly moves the flaky tasks."""
    wanted, factor = np.clip(chances.mean() + lift, _NEARLY, 1 - _NEARLY) * len(chances), 1.0
    for _ in range(50):
        moved = chances * factor / (1 - chances + chances * factor)
        missing = wanted - moved.sum()
        if abs(missing) < 1e-6:
            break
        # Newton's method on the logarithm of the factor, in steps short enough not to overshoot.
        factor *= np.exp(min(max(missing / max(moved @ (1 - moved), 1e-9), -1.5), 1.5))
    return moved


def repaired(chances: Chances, lift: float, to: float = 0.9) -> Chances:
    """A narrow edit: the worst tasks rise to `to`, the last of them partly. A loss breaks the best."""
    if lift < 0:
        return 1 - repaired(1 - chances, -lift, to)
    order = np.argsort(chances, kind="stable")
    room = np.maximum(to - chances[order], 0)
    edited = chances.copy()
    edited[order] += np.clip(lift * len(chances) - (np.cumsum(room) - room), 0, room)
    return edited


def reshuffled(rng: np.random.Generator, chances: Chances) -> Chances:
    """A useless edit that wins some tasks and loses others: a quarter of them swap their chances."""
    picked = rng.permutation(len(chances))[: len(chances) // 4]
    edited = chances.copy()
    edited[picked] = np.roll(chances[picked], 1)
    return edited
