"""Gates by the name and version that a plan pins."""

import msgspec

from rsistore.errors import Damaged
from rsistore.gates import presets
from rsistore.gates.bank import Bank
from rsistore.gates.base import Gate, spec_of
from rsistore.gates.cheaper import Cheaper
from rsistore.gates.holdout import Holdout
from rsistore.gates.paired import Paired
from rsistore.gates.screened import Screened
from rsistore.gates.sweep import Sweep
from rsistore.records.plans import GateSpec

__all__ = ["gate_of", "spec_of"]

_KNOWN: tuple[type[Gate], ...] = (Bank, Cheaper, Holdout, Paired, Screened, Sweep, *presets.GATES)
_GATES = {(gate.name, gate.version): gate for gate in _KNOWN}


def gate_of(spec: GateSpec) -> Gate:
    if (spec.name, spec.version) not in _GATES:
        message = f"the plan uses version {spec.version} of the gate {spec.name!r}, which is unknown here"
        raise Damaged("unknown_gate", message, "upgrade rsistore")
    try:
        return msgspec.convert(spec.settings, _GATES[spec.name, spec.version])
    except msgspec.ValidationError as error:
        raise Damaged("malformed", f"the plan's settings for the gate {spec.name!r}: {error}") from error
