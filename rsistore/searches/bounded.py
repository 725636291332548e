"""`bounded`: one step of probe, compose and rerun."""

from collections.abc import Sequence

from rsistore.gates.presets.bounded import MOST_EDITS, PROBE, RETAINED, eligible_arms
from rsistore.records.proposals import RoundOutcome
from rsistore.searches.base import NO_PROPOSAL, Evaluator, ProposalRequest, RoundContext, Search

_RULES = """\
Make the first candidate a general edit, and the second one for this domain. Each replaces the text of one \
existing .md or .txt file, and leaves its front matter as it is. At equal quality, the cheaper wins."""


def _step(context: RoundContext) -> RoundOutcome:
    refusals = {
        edit: context.admit(edit) for edit in context.propose(ProposalRequest(MOST_EDITS, rules=_RULES))
    }
    if admitted := [edit for edit, refusal in refusals.items() if not refusal]:
        return _probe_and_rerun(context, admitted)
    return next(filter(None, refusals.values()), NO_PROPOSAL)


def _probe_and_rerun(evaluator: Evaluator, edits: Sequence[str]) -> RoundOutcome:
    probe_id, probe = evaluator.ask(PROBE, [evaluator.incumbent, *edits])
    reason = probe.verdict.reason
    if eligible := [edits[arm - 1] for arm in eligible_arms(probe.verdict)]:
        return evaluator.judge((evaluator.compose(eligible) if len(eligible) > 1 else None) or eligible[0])
    if probe.verdict.result == "measured":  # the successor is the incumbent, and it too is run again
        rerun = evaluator.judge(evaluator.incumbent)
        reason = reason if rerun.reason == RETAINED else rerun.reason
    return RoundOutcome("discard", reason, edits[0], probe_id, probe.question)


SEARCH = Search(_step, lambda evaluator, candidate: _probe_and_rerun(evaluator, [candidate]), rounds=1)
