"""Banking: each edit builds on the last one banked, and all are tested when enough wait or the loop ends.

`banked` always does so. The default policy does only when trials are scarcer than rounds.
"""

import math

from rsistore.gates.bank import BANK, Bank, pile_on
from rsistore.gates.base import CANDIDATE, INCUMBENT
from rsistore.gates.registry import gate_of
from rsistore.records.base import scaled
from rsistore.records.plans import JUDGE
from rsistore.records.proposals import Result, RoundOutcome
from rsistore.searches.base import NO_PROPOSAL, ProposalRequest, RoundContext, Search, climb

_CLEAR_GAIN = scaled(0.2)  # in the screen; the default policy tests such an edit in its own round
_CLOSING_SHARE = 0.5  # of the default test's cap, which it seldom nears


def _bank(context: RoundContext, clear_gain: float = math.inf, closing_share: float = 1) -> RoundOutcome:
    gate = gate_of(context.plan.stages[BANK].gate)
    assert isinstance(gate, Bank)
    pile, outcome, is_clear = pile_on(context.incumbent, context.earlier()), NO_PROPOSAL, False
    for candidate in context.propose(ProposalRequest(parent=pile[-1]))[:1]:
        outcome, gain = (
            (refusal, 0) if (refusal := context.admit(candidate)) else _screened(context, pile[-1], candidate)
        )
        if outcome.reason == "banked":
            pile.append(candidate)
            is_clear = gain >= clear_gain
    edits = len(pile) - 1
    is_due = is_clear or edits >= gate.size or (edits and context.is_closing(closing_share))
    return context.judge(pile[-1]) if is_due else outcome


def _screened(context: RoundContext, top: str, candidate: str) -> tuple[RoundOutcome, int]:
    """With the gain that the screen saw."""
    decision_id, decision = context.ask(BANK, [top, candidate])
    verdict = decision.verdict
    result: Result = "undecided" if verdict.winner == CANDIDATE else "discard"
    gain = verdict.means[CANDIDATE] - verdict.means[INCUMBENT] if verdict.means else 0
    return RoundOutcome(result, verdict.reason, candidate, decision_id, decision.question), gain


def _bank_if_short(context: RoundContext) -> RoundOutcome:
    has_pile = len(pile_on(context.incumbent, context.earlier())) > 1
    if has_pile or _is_worth_screening(context):
        return _bank(context, _CLEAR_GAIN, _CLOSING_SHARE)
    return climb(context)


def _is_worth_screening(context: RoundContext) -> bool:
    """A screen saves trials and loses some gains, so it pays only if the savings buy more rounds."""
    plan = context.plan
    # A deterministic incumbent is paid for once as it is, and the screen remembers only absolute rewards.
    if (
        plan.harness.deterministic
        or plan.has_pairwise_judge
        or any(suite.goal for suite in plan.suites.values())
    ):
        return False
    if not (candidates := context.propose(ProposalRequest())):
        return False
    for stage in (BANK, JUDGE):  # a round that is played again goes the same way
        if context.was_asked(stage, [context.incumbent, candidates[0]]):
            return stage == BANK
    has_begun = any(question.stage == BANK for question, _ in context.earlier())
    return context.is_short_of_trials() and (has_begun or not context.is_closing())


def _warn_of_pile(context: RoundContext) -> None:
    """A loop that the proposer or `patience` ends has no closing round."""
    if banked := pile_on(context.incumbent, context.earlier())[1:]:
        context.warn(f"banked edits are still untested: run `rsis judge {banked[-1][:12]}`")


SEARCH = Search(_bank, finish=_warn_of_pile)
WHEN_SHORT_OF_TRIALS = Search(_bank_if_short, finish=_warn_of_pile)
