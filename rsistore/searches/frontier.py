"""`frontier`: several candidates a round, each scored once, from a proposer that sees all earlier ones."""

from rsistore.gates.presets.frontier import SCORE, Highest
from rsistore.gates.registry import gate_of
from rsistore.records.plans import JUDGE
from rsistore.records.proposals import RoundOutcome
from rsistore.searches.base import NO_PROPOSAL, Evaluator, ProposalRequest, RoundContext, Search

_RULES = """\
Every candidate is scored. One earns a place on the frontier by a higher score, or by a smaller context at \
its score. You may start from any earlier candidate."""


def _score_baseline(evaluator: Evaluator) -> None:
    evaluator.ask(SCORE, [evaluator.baseline])


def _iteration(context: RoundContext) -> RoundOutcome:
    """Its outcome is the last candidate that was kept, or else the first that was scored."""
    gate = gate_of(context.plan.stages[JUDGE].gate)
    assert isinstance(gate, Highest)
    outcomes: list[RoundOutcome] = []
    kept: RoundOutcome | None = None
    for candidate in context.propose(ProposalRequest(gate.candidates, rules=_RULES, shows_selection=True)):
        outcomes.append(context.admit(candidate) or context.judge(candidate, kept.commit if kept else None))
        kept = outcomes[-1] if outcomes[-1].result == "keep" else kept
    return kept or min(outcomes, key=lambda outcome: not outcome.decision, default=NO_PROPOSAL)


SEARCH = Search(_iteration, prepare=_score_baseline)
