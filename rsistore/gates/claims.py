"""Which gate answers a question that asks something other than "is it better?"."""

from rsistore.gates.base import CANDIDATE, Case, Gate, Steps
from rsistore.records.claims import Accepted, Claim
from rsistore.records.trials import Verdict


class Acceptance(Gate, frozen=True):
    """Keeps the candidate on its signer's word. No plan can pin it."""

    def most_trials(self, case: Case) -> int:
        return 0

    def steps(self, case: Case) -> Steps:
        yield from ()
        return Verdict("keep", "accepted", CANDIDATE)


def gate_for(claim: Claim, pinned: Gate) -> Gate | None:
    """None under a gate whose verdicts build on its own earlier ones, or that asks about cost."""
    # Late, so that `status` and `commit` start without them.
    from rsistore.gates.kelly import Kelly
    from rsistore.gates.paired import Paired
    from rsistore.gates.screened import Screened

    if isinstance(pinned, Paired | Screened):
        pinned = Kelly(
            pinned.alpha, pinned.cap, pinned.target, scope=pinned.scope, must_pass=pinned.must_pass
        )
    if not isinstance(pinned, Kelly):
        return None
    return Acceptance() if isinstance(claim, Accepted) else pinned
