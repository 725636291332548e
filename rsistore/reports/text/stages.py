"""A decision's figures in words, for gates whose verdict does not turn on a pair of scores alone."""

from collections.abc import Mapping

from rsistore.queries.wording import joined
from rsistore.records.base import ONE

_SHARES = {"band": "band ±{:.3f}", "floor": "floor {:.2f}", "reference": "the reference becomes {:.2f}"}


def figures_text(figures: Mapping[str, int]) -> str:
    costs = [f"{cost:,}" for name, cost in sorted(figures.items()) if name.startswith("cost_")]
    return joined(
        *(text.format(figures[name] / ONE) for name, text in _SHARES.items() if name in figures),
        f"coverage {figures['coverage'] / ONE:.0%}" if "coverage" in figures else None,
        f"context {figures['context']:,}" if "context" in figures else None,
        f"cost {costs[0]} → {' and '.join(costs[1:])}" if costs else None,
    )


def scores_text(means: tuple[int, ...]) -> str:
    first, *others = [f"{mean / ONE:.2f}" for mean in means] or [""]
    return f"{first} → {' and '.join(others)}" if others else first
