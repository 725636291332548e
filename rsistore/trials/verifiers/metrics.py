"""The named numbers that a verifier may give beside its reward."""

from collections.abc import Mapping
from itertools import islice
from typing import SupportsFloat

MOST_METRICS = 64
_LONGEST_NAME = 100
_LARGEST = 1e100  # so that sums stay finite


def metrics_in(given: object) -> dict[str, float]:
    """No score depends on them, so what is not a number with a name is left out, and is no fault."""
    pairs = given.items() if isinstance(given, Mapping) else ()
    numbers = (
        (name, float(value))
        for name, value in pairs
        if isinstance(name, str) and 0 < len(name) <= _LONGEST_NAME and _is_number(value)
    )
    return dict(islice(numbers, MOST_METRICS))


def _is_number(value: object) -> bool:
    try:
        return isinstance(value, SupportsFloat) and abs(float(value)) <= _LARGEST
    except (OverflowError, TypeError, ValueError):  # a huge integer, or an array
        return False
