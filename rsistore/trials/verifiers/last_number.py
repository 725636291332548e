"""The verifier of a suite that has a `goal` and names no other: the harness reports its own value."""

import math
import re

from rsistore.trials.verifiers.numbers import in_plain_digits

_TAIL = 100_000
_NUMBER = re.compile(
    r"(?<![\w.])[-+]?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:e[-+]?\d+)?|(?:nan|inf|infinity)\b)",
    re.IGNORECASE | re.ASCII,
)


def last_number(output: str, task: object) -> float:
    """NaN if there is none. A printed NaN counts as a number, so that a run which diverged fails."""
    found = _NUMBER.findall(in_plain_digits(output[-_TAIL:]))
    return float(found[-1].replace(",", "")) if found else math.nan
