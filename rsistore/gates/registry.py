"""Finds gates and policies by name.

To add one, write its file and list that in `_modules`. Every `Gate` and `Policy` there that sets `name` is
then known. The files are loaded on first use, so that `status` and `commit` start without them.
"""

from difflib import get_close_matches
from functools import cache
from types import ModuleType
from typing import TypeVar

import msgspec

from rsistore.errors import UPGRADE_HINT, BadInput, Damaged
from rsistore.gates.base import Gate, Policy
from rsistore.records.base import encode
from rsistore.records.plans import GateSpec, Plan
from rsistore.records.unknown_names import refuse_unknown_names

DEFAULT_POLICY = "kelly"
FORMER_DEFAULT_POLICY = "paired"

_Named = TypeVar("_Named")


def _modules() -> list[ModuleType]:
    """In the order in which `rsis plan` lists their policies."""
    from rsistore.gates import bank, cheaper, holdout, kelly, paired, screened, sweep
    from rsistore.gates.presets import bounded, frontier, noise_band, repeats

    return [kelly, paired, screened, bank, cheaper, noise_band, repeats, bounded, frontier, holdout, sweep]


def _named(base: type[_Named]) -> list[type[_Named]]:
    classes = (one for module in _modules() for one in vars(module).values() if isinstance(one, type))
    return [one for one in classes if issubclass(one, base) and "name" in vars(one)]


@cache
def gates() -> dict[tuple[str, int], type[Gate]]:
    return {(gate.name, gate.version): gate for gate in _named(Gate)}


@cache
def policies() -> dict[str, type[Policy]]:
    return {policy.name: policy for policy in _named(Policy)}


def gate_of(spec: GateSpec) -> Gate:
    if (spec.name, spec.version) not in gates():
        message = f"the plan uses version {spec.version} of the gate {spec.name!r}, which is unknown here"
        raise Damaged("format", message, UPGRADE_HINT)
    try:
        return msgspec.convert(spec.settings, gates()[spec.name, spec.version])
    except msgspec.ValidationError as error:
        message = f"the plan's settings for the gate {spec.name!r}: {error}"
        refuse_unknown_names(encode(spec.settings), gates()[spec.name, spec.version], message)
        raise Damaged("malformed", message) from error


def policy_named(name: str) -> type[Policy]:
    if name not in policies():
        nearest = get_close_matches(name.lower(), policies(), n=1)
        hint = f"did you mean {nearest[0]!r}?" if nearest else f"use one of {', '.join(policies())}"
        raise BadInput("config", f"rsis.toml: `gate.policy` names no policy: {name!r}", hint)
    return policies()[name]


def default_policy_of(plan: Plan) -> str:
    """What an rsis.toml that names no policy means in this plan's campaign, which may predate the default."""
    return FORMER_DEFAULT_POLICY if plan.protocol == FORMER_DEFAULT_POLICY else DEFAULT_POLICY


def pinned_policy(plan: Plan) -> type[Policy]:
    """The policy that made a plan. One that is unknown here has no caveats and no usual analyses."""
    return policies().get(plan.protocol, Policy)
