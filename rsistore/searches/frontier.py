"""`frontier`: several candidates a round, each scored once, from a proposer that sees all earlier ones."""

from rsistore.gates.presets.frontier import SCORE, Highest
from rsistore.gates.registry import gate_of
from rsistore.records.plans import JUDGE
from rsistore.records.proposals import RoundOutcome
from rsistore.searches.base import NO_PROPOSAL, Bench, Brief, Desk, Search

_RULES = """\
Every candidate is scored. One earns a place on the frontier by a higher score, or by a smaller context at \
its score. You may start from any earlier candidate."""


def _score_baseline(bench: Bench) -> None:
    bench.ask(SCORE, [bench.baseline])


def _iteration(desk: Desk) -> RoundOutcome:
    """Its outcome is the last candidate that was kept, or else the first that was scored."""
    gate = gate_of(desk.plan.stages[JUDGE].gate)
    assert isinstance(gate, Highest)
    outcomes: list[RoundOutcome] = []
    kept: RoundOutcome | None = None
    for candidate in desk.propose(Brief(gate.candidates, rules=_RULES, open_books=True)):
        outcomes.append(desk.admit(candidate) or desk.judge(candidate, kept.commit if kept else None))
        kept = outcomes[-1] if outcomes[-1].result == "keep" else kept
    return kept or min(outcomes, key=lambda outcome: not outcome.decision, default=NO_PROPOSAL)


SEARCH = Search(_iteration, prepare=_score_baseline)
