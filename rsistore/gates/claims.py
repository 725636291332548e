"""Which gate answers a question that asks something other than "is it better?"."""

from rsistore.gates.base import CANDIDATE, Case, Gate, Steps
from rsistore.gates.registry import gate_of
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
    if not (spec := pinned.for_claims()):
        return None
    return Acceptance() if isinstance(claim, Accepted) else gate_of(spec)
