"""The policies that rsis.toml's `[gate]` table can name, and the stages that each puts in a plan."""

from decimal import Decimal
from difflib import get_close_matches

from rsistore.errors import BadInput
from rsistore.gates import presets
from rsistore.gates.base import Policy, spec_of
from rsistore.gates.paired import Cap, Paired
from rsistore.records.plans import JUDGE, Stage

__all__ = ["DEFAULT_POLICY", "POLICIES", "Explore", "PairedPolicy", "Policy", "Thorough", "policy_named"]


class PairedPolicy(Policy, frozen=True):
    """Few false keeps."""

    name = "paired"

    alpha: Decimal = Decimal("0.05")
    cap: Cap = 240
    target: Decimal = Decimal("0.1")
    beta: Decimal = Decimal("0.1")

    def __post_init__(self) -> None:
        self.gate()

    def gate(self) -> Paired:
        return Paired(self.alpha, self.cap, self.target, self.beta)

    def stages(self) -> dict[str, Stage]:
        return {JUDGE: Stage(spec_of(self.gate()), ("validation",), "last_kept")}


class Explore(PairedPolicy, frozen=True):
    """For when trials are scarce and ideas are not."""

    name = "explore"

    alpha: Decimal = Decimal("0.2")
    cap: Cap = 120
    beta: Decimal = Decimal("0.2")


class Thorough(PairedPolicy, frozen=True):
    """For when ideas are scarce and trials are not."""

    name = "thorough"

    alpha: Decimal = Decimal("0.2")
    cap: Cap = 360
    target: Decimal = Decimal("0.05")


DEFAULT_POLICY = PairedPolicy.name
_OWN: tuple[type[Policy], ...] = (PairedPolicy, Explore, Thorough)
POLICIES = {policy.name: policy for policy in _OWN + presets.POLICIES}


def policy_named(name: str) -> type[Policy]:
    if name not in POLICIES:
        nearest = get_close_matches(name.lower(), POLICIES, n=1)
        hint = f"did you mean {nearest[0]!r}?" if nearest else f"use one of {', '.join(POLICIES)}"
        raise BadInput("config", f"rsis.toml: `gate.policy` names no policy: {name!r}", hint)
    return POLICIES[name]
