"""The raw numbers of suites with a `goal`. A verdict rests on who won each pair, and not on these."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from rsistore.experiment.results import RawValues
from rsistore.gates.base import raw_value
from rsistore.records.plans import Plan, suite_of
from rsistore.records.trials import Receipt


def mean_value(receipts: Iterable[Receipt]) -> float | None:
    """Of the trials that gave a number."""
    values = [value for value in map(raw_value, receipts) if value is not None]
    return fmean(values) if values else None


def raw_values(plan: Plan, receipts: Sequence[Receipt], before: str, after: str) -> dict[str, RawValues]:
    """By suite. `before` and `after` are the trees that were compared."""
    found = {}
    for name, suite in plan.suites.items():
        if suite.goal and (own := [one for one in receipts if suite_of(one.slot.task) == name]):
            old, new = ([one for one in own if one.tree == tree] for tree in (before, after))
            failed = sum(raw_value(one) is None for one in new)
            found[name] = RawValues(
                suite.goal, mean_value(old), mean_value(new), failed, suite.is_self_reported
            )
    return found
