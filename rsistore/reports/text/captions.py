"""The words for the holdout's findings, the same in the terminal and in the reports."""

from rsistore.experiment.findings import Attribution, Finalist, Findings
from rsistore.queries.wording import count, joined

REACH = {
    "transfers": "gains on a suite that it did not evolve on",
    "mixed": "gains on one new suite, and loses on another",
    "own_suites_only": "gains only where it evolved",
    "no_gain": "shows no gain here",
    "untested": "evolved on every suite here",
}
CONTROL = (
    "The best attempt is picked by the verifier, which a harness in use does not have, so it is the most"
    " that retrying could give. The budget is matched in trials, and leaves out the proposer's cost."
)

_DROPS = {"gain": "it helps", "inconclusive": "inconclusive", "loss": "it harms"}
_FALLBACKS = {
    "loss": "a suite found a loss",
    "more_fell": "more suites fell than rose",
    "plumbing": "the evidence contradicts the plan",
}


def signed(value: float) -> str:
    """A finding turns on which side of zero an end lies, so a small one keeps its first digit."""
    places = next((places for places in range(2, 7) if round(value, places)), 2)
    return f"{value:+.{places}f}"


def interval_text(interval: tuple[float, float]) -> str:
    return " to ".join(map(signed, interval))


def fallback_text(reason: str) -> str:
    """Why the holdout selected H0."""
    return _FALLBACKS.get(reason, "the holdout rejected the candidate")


def attribution_text(row: Attribution, suite: str, rows: list[Attribution]) -> str:
    crashes = row.crashes.get(suite)
    apart = crashes and f"{crashes.without:,} of {count(crashes.pairs, 'trial')} crashed without it, and tie"
    return joined(_drop_text(row, suite, rows), apart or None)


def _drop_text(row: Attribution, suite: str, rows: list[Attribution]) -> str:
    if row.kind == "not_identifiable":
        return "not identifiable: it cannot go back alone"
    if row.coupled:
        return "interaction: they only go back together"
    if found := row.interaction.get(suite):
        size = f"{signed(found.size)} ({interval_text(found.interval)})"
        return f"interaction of {size}" if found.found else f"no interaction shown: {size}"
    partners = [
        name
        for pair in rows
        if row.modules[0] in pair.modules and suite in pair.interaction and pair.interaction[suite].found
        for name in pair.modules
        if name != row.modules[0]
    ]
    finding = _DROPS[row.suites[suite].finding]
    return f"{finding}, but interacts with {' and '.join(partners)}" if partners else finding


def finalist_text(finalist: Finalist) -> str:
    best = f"best on {', '.join(finalist.best_on)}" if finalist.best_on else None
    return joined("frontier" if finalist.on_frontier else None, best) or "baseline"


def findings_note(findings: Findings) -> str:
    ungraded = f" {count(findings.ungraded, 'trial')} of theirs got no score." if findings.ungraded else ""
    return f"The analyses select nothing, and their intervals are not corrected for their number.{ungraded}"
