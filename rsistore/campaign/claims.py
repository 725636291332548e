"""From `--no-worse`, `--margin`, `--suite` and `--accept` to the claim that a question records."""

from rsistore.errors import BadInput
from rsistore.gates.claims import gate_for
from rsistore.gates.registry import DEFAULT_POLICY, gate_of
from rsistore.records.base import ONE, scaled
from rsistore.records.claims import Accepted, BetterOn, Claim, NoWorse
from rsistore.records.plans import JUDGE, Plan
from rsistore.rules.claims import judged_suites

USUAL_MARGIN = 0.1
_LONGEST_REASON = 1000


def claim_of(
    no_worse: bool = False, margin: float | None = None, suite: str | None = None, accept: str | None = None
) -> Claim | None:
    """None asks whether the candidate is better."""
    given = {"--no-worse": no_worse, "--suite": suite is not None, "--accept": accept is not None}
    if len(flags := [flag for flag, is_given in given.items() if is_given]) > 1:
        raise BadInput("usage", f"`{flags[0]}` and `{flags[1]}` are different questions", "ask one of them")
    if margin is not None and not no_worse:
        raise BadInput("usage", "`--margin` has no use without `--no-worse`", "add that, or leave it out")
    if no_worse:
        return NoWorse(_checked_margin(USUAL_MARGIN if margin is None else margin))
    if accept is not None:
        return Accepted(_checked_reason(accept))
    return None if suite is None else BetterOn(suite)


def _checked_margin(margin: float) -> int:
    if not (isinstance(margin, int | float) and 1 <= margin * ONE <= ONE - 1):
        hint = "it is the loss of score that you would accept, as in `--margin 0.05` for five points"
        raise BadInput("usage", f"`--margin` must lie between 0 and 1, not {margin!r}", hint)
    return scaled(margin)


def _checked_reason(reason: str) -> str:
    why = " ".join(reason.encode(errors="replace").decode().split()) if isinstance(reason, str) else ""
    if not 0 < len(why) <= _LONGEST_REASON:
        message = f"`--accept` needs a reason, of at most {_LONGEST_REASON:,} characters"
        raise BadInput("usage", message, 'as in `--accept "the old model is being retired"`')
    return why


def claim_under(plan: Plan, claim: Claim | None) -> Claim | None:
    """The claim as this plan records it. Being better on the only suite is being better."""
    if claim and not gate_for(claim, gate_of(plan.stages[JUDGE].gate)):
        message = f"the {plan.protocol} policy takes no `--no-worse`, `--suite` or `--accept`"
        raise BadInput("usage", message, f'begin a new campaign with `[gate] policy = "{DEFAULT_POLICY}"`')
    if not isinstance(claim, BetterOn):
        return claim
    if claim.suite not in (suites := judged_suites(plan)):
        message = f"no suite named {claim.suite!r} has validation tasks"
        raise BadInput("usage", message, f"use one of {', '.join(suites)}")
    return claim if len(suites) > 1 else None
