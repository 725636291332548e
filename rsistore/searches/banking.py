"""`banked`: each edit builds on the last one banked, and all are tested when enough wait or the loop ends."""

from rsistore.gates.bank import BANK, Bank, pile_on
from rsistore.gates.base import CANDIDATE
from rsistore.gates.registry import gate_of
from rsistore.records.proposals import Result, RoundOutcome
from rsistore.searches.base import NO_PROPOSAL, ProposalRequest, RoundContext, Search


def _bank(context: RoundContext) -> RoundOutcome:
    gate = gate_of(context.plan.stages[BANK].gate)
    assert isinstance(gate, Bank)
    pile, outcome = pile_on(context.incumbent, context.earlier()), NO_PROPOSAL
    for candidate in context.propose(ProposalRequest(parent=pile[-1]))[:1]:
        outcome = context.admit(candidate) or _screened(context, pile[-1], candidate)
        if outcome.reason == "banked":
            pile.append(candidate)
    edits = len(pile) - 1
    return context.judge(pile[-1]) if edits >= gate.size or (edits and context.is_closing()) else outcome


def _screened(context: RoundContext, top: str, candidate: str) -> RoundOutcome:
    decision_id, decision = context.ask(BANK, [top, candidate])
    result: Result = "undecided" if decision.verdict.winner == CANDIDATE else "discard"
    return RoundOutcome(result, decision.verdict.reason, candidate, decision_id, decision.question)


def _warn_of_pile(context: RoundContext) -> None:
    """A loop that the proposer or `patience` ends has no closing round."""
    if banked := pile_on(context.incumbent, context.earlier())[1:]:
        context.warn(f"banked edits are still untested: run `rsis judge {banked[-1][:12]}`")


SEARCH = Search(_bank, finish=_warn_of_pile)
