"""The policies that rsis.toml's `[gate]` table can name, and the stages that each puts in a plan."""

from decimal import Decimal
from difflib import get_close_matches
from typing import Any

from msgspec.structs import asdict

from rsistore.errors import BadInput
from rsistore.gates.bank import BANK, Bank, PileSize
from rsistore.gates.base import CANDIDATE, INCUMBENT, Ask, Policy, spec_of
from rsistore.gates.cheaper import Cheaper, CostKind
from rsistore.gates.paired import Cap, Paired, Scope, require_fractions
from rsistore.gates.presets import bounded, frontier, noise_band, repeats
from rsistore.gates.screened import Screened
from rsistore.records.plans import JUDGE, Stage

__all__ = ["DEFAULT_POLICY", "POLICIES", "BettingPolicy", "PairedPolicy", "Policy", "policy_named"]


class BettingPolicy(Policy, frozen=True):
    """The keys that every policy built on the paired test has."""

    alpha: Decimal = Decimal("0.05")
    cap: Cap = 240
    beta: Decimal = Decimal("0.1")
    scope: Scope = "comparison"
    must_pass: tuple[str | int, ...] = ()

    def __post_init__(self) -> None:
        self.gate()

    def gate(self) -> Paired:
        raise NotImplementedError

    def stages(self) -> dict[str, Stage]:
        return {JUDGE: Stage(spec_of(self.gate()), ("validation",), "last_kept")}

    def _settings(self) -> dict[str, Any]:
        return asdict(self) | {"must_pass": tuple(sorted({str(name) for name in self.must_pass}))}


class PairedPolicy(BettingPolicy, frozen=True):
    """Few false keeps, and few missed gains."""

    name = "paired"

    target: Decimal = Decimal("0.1")

    def gate(self) -> Paired:
        return Paired(**self._settings())


class Explore(PairedPolicy, frozen=True):
    """Short comparisons, for more false keeps."""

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


class ScreenedPolicy(PairedPolicy, frozen=True):
    """For when trials are scarce and ideas are not."""

    name = "screened"

    target: Decimal = Decimal("0.05")

    def gate(self) -> Screened:
        return Screened(**self._settings())


class BankedPolicy(PairedPolicy, frozen=True):
    """For a long loop on a budget of trials. `rsis judge` is the paired test as it is."""

    name = "banked"

    pile: PileSize = 6

    def gate(self) -> Paired:
        return Paired(**{key: value for key, value in self._settings().items() if key != "pile"})

    def stages(self) -> dict[str, Stage]:
        bank = Bank(self.pile, self.gate().must_pass)
        return super().stages() | {BANK: Stage(spec_of(bank), ("validation",))}

    def simulate_round(self, ask: Ask) -> bool:
        """As a pile of one."""
        return ask(BANK, (INCUMBENT, CANDIDATE)).winner == CANDIDATE and super().simulate_round(ask)


class CheaperPolicy(BettingPolicy, frozen=True):
    """A lower cost, for a loss of score below `margin`."""

    name = "cheaper"
    reads_only_scores = False

    cost: CostKind = "tokens"
    limit: Decimal | None = None
    margin: Decimal = Decimal("0.1")

    def gate(self) -> Cheaper:
        require_fractions(margin=self.margin)
        return Cheaper(**self._settings(), target=self.margin)


DEFAULT_POLICY = PairedPolicy.name
_OWN: tuple[type[Policy], ...] = (
    PairedPolicy,
    Explore,
    Thorough,
    ScreenedPolicy,
    BankedPolicy,
    CheaperPolicy,
)
_PRESETS: tuple[type[Policy], ...] = (
    noise_band.NoiseBand,
    repeats.ThreeRepeat,
    repeats.SelfJudged,
    bounded.Bounded,
    frontier.Frontier,
)
POLICIES = {policy.name: policy for policy in _OWN + _PRESETS}


def policy_named(name: str) -> type[Policy]:
    if name not in POLICIES:
        nearest = get_close_matches(name.lower(), POLICIES, n=1)
        hint = f"did you mean {nearest[0]!r}?" if nearest else f"use one of {', '.join(POLICIES)}"
        raise BadInput("config", f"rsis.toml: `gate.policy` names no policy: {name!r}", hint)
    return POLICIES[name]
