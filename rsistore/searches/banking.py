"""The `banked` policy's round: build on the pile, and test the pile when it is full or the loop closes."""

from rsistore.gates.bank import BANK, Bank, pile_on
from rsistore.gates.base import CANDIDATE
from rsistore.gates.registry import gate_of
from rsistore.records.proposals import Result, RoundOutcome
from rsistore.searches.base import NO_PROPOSAL, Brief, Desk, Search


def _bank(desk: Desk) -> RoundOutcome:
    gate = gate_of(desk.plan.stages[BANK].gate)
    assert isinstance(gate, Bank)
    pile, outcome = pile_on(desk.incumbent, desk.earlier()), NO_PROPOSAL
    for candidate in desk.propose(Brief(parent=pile[-1]))[:1]:
        outcome = desk.admit(candidate) or _screened(desk, pile[-1], candidate)
        if outcome.reason == "banked":
            pile.append(candidate)
    edits = len(pile) - 1
    return desk.judge(pile[-1]) if edits >= gate.size or (edits and desk.is_closing()) else outcome


def _screened(desk: Desk, top: str, candidate: str) -> RoundOutcome:
    decision_id, decision = desk.ask(BANK, [top, candidate])
    result: Result = "undecided" if decision.verdict.winner == CANDIDATE else "discard"
    return RoundOutcome(result, decision.verdict.reason, candidate, decision_id, decision.question)


def _warn_of_pile(desk: Desk) -> None:
    """A loop that the proposer or `patience` ends has no closing round."""
    if banked := pile_on(desk.incumbent, desk.earlier())[1:]:
        desk.warn(f"banked edits are still untested: run `rsis judge {banked[-1][:12]}`")


SEARCH = Search(_bank, finish=_warn_of_pile)
