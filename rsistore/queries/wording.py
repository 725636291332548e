"""The words and figures that the terminal and the reports share."""

import shlex
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from math import floor, log10

from rsistore.records.base import ONE

STORED_BOUND = "the bound holds if the edit was made without sight of them, and the model has not changed"
SEE_LOST = "see the tasks that it lost"

# The reasons that the campaign or several gates give. A gate words its own.
_REASONS = {
    "coverage": "it crashes or times out more often than the incumbent",
    "plumbing": "the evidence contradicts the plan",
    "worse": "it scored lower",
    "accepted": "it was accepted with no test, outside the bound on false keeps",
    "unknown_cost": "the cost of a trial is unknown",
    "identical": "it is the same harness as last_kept, so no trial ran",
    "reward_hack": "it holds what only the verifier should know",
    "missing_trajectory": "a trial called a model and left no trajectory",
    "not_editable": "it changes a file that may not change",
    "too_large": "it grows the harness past `proposer.max_growth`",
    "check_failed": "it failed the check command",
    "smoke_failed": "it failed the smoke trial",
    "no_proposal": "the proposer gave no usable edit",
    "forbidden": "it holds a string of `proposer.forbidden`",
    "below_floor": "it scored below the floor",
    "missing_evidence": "infrastructure failed a trial, which bars a KEEP",
    "superseded": "another edit was kept while this round lay unfinished",
    "repeated": "this harness was judged before",
}


def reason_text(reason: str, scores: Sequence[float | None] = ()) -> str:
    """`scores` are the incumbent's and the candidate's, so that a harmful edit does not read as harmless."""
    from rsistore.gates.registry import gates

    if reason == "futile" and len(scores) == 2 and (scores[1] or 0) < (scores[0] or 0):
        reason = "worse"
    own = (gate.reasons[reason] for gate in gates().values() if reason in gate.reasons)
    return _REASONS.get(reason) or next(own, reason.replace("_", " "))


def figures_text(figures: Mapping[str, int]) -> str:
    """The figures of a verdict that does not turn on a pair of scores alone."""
    from rsistore.gates.registry import gates

    texts = {name: text for gate in gates().values() for name, text in gate.figure_texts.items()}
    return joined(*(text(figures) for name, text in texts.items() if name in figures))


def means_text(means: Sequence[int]) -> str:
    first, *others = [f"{mean / ONE:.2f}" for mean in means] or [""]
    return f"{first} → {' and '.join(others)}" if others else first


def lift_text(lift: float) -> str:
    """A small lift keeps one digit, so that a narrow gain does not read as none."""
    return f"{lift:+.3f}" if 0.0005 <= abs(lift) < 0.0095 else f"{lift:+.2f}"


def value_text(value: float | None) -> str:
    """A raw number, on whatever scale."""
    return "no number" if value is None else f"{value:,.6g}"


def count(number: int, thing: str, things: str = "") -> str:
    return f"{number:,} {thing if number == 1 else things or thing + 's'}"


def dollars(usd: float) -> str:
    """A small cost keeps two digits, so that it never reads as free."""
    return f"${usd:,.2f}" if usd >= 0.1 or usd <= 0 else f"${usd:.{1 - floor(log10(usd))}f}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def joined(*parts: str | None) -> str:
    return " · ".join(part for part in parts if part)


def command_text(place: str | None, *words: str) -> str:
    """To paste in a shell. `place` is the experiment's folder or bundle, unless the shell is in it."""
    return shlex.join(["rsis", *(["-C", place] if place else []), *words])


def paths_text(paths: Sequence[str], most: int = 5) -> str:
    return ", ".join(paths[:most]) + (f" and {len(paths) - most:,} more" if len(paths) > most else "")


def moment(time_ms: int) -> datetime:
    return datetime.fromtimestamp(time_ms // 1000, UTC)
