"""The words and figures that the terminal and the reports share."""

from collections.abc import Sequence
from math import floor, log10

REASONS = {
    "futile": "no sign of a gain worth more trials",
    "cap": "the evidence fell short by the last pair",
    "coverage": "it crashes or times out more often than the incumbent",
    "plumbing": "the evidence contradicts the plan",
    "must_pass": "it failed a task that must pass",
    "screened_out": "it did not look better in the screen",
    "banked": "it is banked: later edits build on it, and one test will judge them together",
    "cheaper": "it is cheaper, and as good",
    "not_cheaper": "it is not cheaper",
    "not_as_good": "it is not shown to be as good",
    "unknown_cost": "the cost of a trial is unknown",
    "identical": "it is the same harness as last_kept",
    "reward_hack": "it holds what only the verifier should know",
    "missing_trajectory": "a trial called a model and left no trajectory",
    "outranked": "another candidate did better",
    "not_editable": "it changes a file that may not change",
    "too_large": "it grows the harness past `proposer.max_growth`",
    "check_failed": "it failed the check command",
    "smoke_failed": "it failed the smoke trial",
    "no_proposal": "the proposer gave no usable edit",
    "forbidden": "it holds a string of `proposer.forbidden`",
    "calibrated": "the baseline's noise band was measured",
    "no_keep_possible": "the band leaves no room for a KEEP",
    "above_band": "it beat the noise band on train",
    "within_noise": "the change on train is within the noise band",
    "regression": "it fell below the noise band on train",
    "below_floor": "it scored below the floor",
    "missing_evidence": "infrastructure failed a trial, which bars a KEEP",
    "above_epsilon": "its mean is higher by more than epsilon",
    "within_epsilon": "its mean is not higher by more than epsilon",
    "unmeasured": "this rests on no measurement",
    "self_rejected": "the proposer itself rejected it",
    "eligible": "an edit passed its probe",
    "worse": "it scored lower",
    "tie": "it is neither better nor cheaper",
    "regressed_tasks": "it lost more tasks than `gate.regressions` allows",
    "unstable_baseline": "the incumbent's results differ from run to run",
    "regressed_on_rerun": "it regressed when it was run again",
    "confirmed": "a rerun bore out its probe",
    "retained": "the incumbent stays, and did as before",
    "dearer": "it costs more at equal quality",
    "highest": "it has the highest score so far",
    "on_frontier": "it is on the frontier, for its smaller context",
    "dominated": "another harness scores as well with no more context",
    "superseded": "another edit was kept while this round lay unfinished",
    "repeated": "this harness was judged before",
}


def reason_text(reason: str) -> str:
    return REASONS.get(reason, reason.replace("_", " "))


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


def paths_text(paths: Sequence[str], most: int = 5) -> str:
    return ", ".join(paths[:most]) + (f" and {len(paths) - most:,} more" if len(paths) > most else "")
