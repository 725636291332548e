"""Gates by the name and version that a plan pins."""

import msgspec

from rsistore.errors import Damaged
from rsistore.gates.base import Gate
from rsistore.gates.holdout import Holdout
from rsistore.gates.paired import Paired
from rsistore.gates.sweep import Sweep
from rsistore.records.plans import GateSpec

_GATES: dict[tuple[str, int], type[Gate]] = {
    (gate.name, gate.version): gate for gate in (Holdout, Paired, Sweep)
}


def spec_of(gate: Gate) -> GateSpec:
    return GateSpec(gate.name, gate.version, msgspec.json.decode(msgspec.json.encode(gate)))


def gate_of(spec: GateSpec) -> Gate:
    if (spec.name, spec.version) not in _GATES:
        message = f"the plan uses version {spec.version} of the gate {spec.name!r}, which is unknown here"
        raise Damaged("unknown_gate", message, "upgrade rsistore")
    try:
        return msgspec.convert(spec.settings, _GATES[spec.name, spec.version])
    except msgspec.ValidationError as error:
        raise Damaged("malformed", f"the plan's settings for the gate {spec.name!r}: {error}") from error
