"""`three-repeat` and `self-judged`: five rounds, each of which learns from its own batch of train tasks."""

import re

from rsistore.gates.presets.repeats import Batched
from rsistore.gates.registry import gate_of
from rsistore.gates.sweep import PartialSweep
from rsistore.records.plans import JUDGE
from rsistore.records.proposals import RoundOutcome
from rsistore.searches.base import NO_PROPOSAL, ProposalRequest, RoundContext, Search, climb

ROUNDS = 5

_OWN_JUDGE = """\
You are your own judge: nothing will measure this edit. If the train evidence does not convince you of it, \
end your hypothesis with the line "verdict: reject". It is then archived, and not adopted."""
_REJECTS = re.compile(r"\bverdict\W{1,6}reject(ed)?\W*$", re.IGNORECASE | re.MULTILINE)


def _batch(context: RoundContext) -> PartialSweep:
    """The batches are fixed by the plan: they go through train in an arbitrary order, and round again."""
    gate = gate_of(context.plan.stages[JUDGE].gate)
    assert isinstance(gate, Batched)
    tasks = sorted(context.plan.tasks("train"), key=lambda task: task.content)
    places = range((context.round - 1) * gate.batch, context.round * gate.batch)
    return PartialSweep(tasks=frozenset(tasks[place % len(tasks)].name for place in places if tasks))


def _measured(context: RoundContext) -> RoundOutcome:
    return climb(context, ProposalRequest(evidence=_batch(context)))


def _self_judged(context: RoundContext) -> RoundOutcome:
    for candidate in context.propose(ProposalRequest(evidence=_batch(context), rules=_OWN_JUDGE)):
        if _REJECTS.search(context.hypothesis(candidate)):
            return RoundOutcome("discard", "self_rejected", candidate)
        return context.admit(candidate) or context.judge(candidate)
    return NO_PROPOSAL


THREE_REPEAT = Search(_measured, rounds=ROUNDS)
SELF_JUDGED = Search(_self_judged, rounds=ROUNDS)
