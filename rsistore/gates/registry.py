"""Gates by the name and version that a plan pins."""

from functools import cache

import msgspec

from rsistore.errors import UPGRADE_HINT, Damaged
from rsistore.gates.base import Gate
from rsistore.records.base import encode
from rsistore.records.plans import GateSpec
from rsistore.records.unknown_names import refuse_unknown_names


def gate_of(spec: GateSpec) -> Gate:
    if (spec.name, spec.version) not in _gates():
        message = f"the plan uses version {spec.version} of the gate {spec.name!r}, which is unknown here"
        raise Damaged("format", message, UPGRADE_HINT)
    try:
        return msgspec.convert(spec.settings, _gates()[spec.name, spec.version])
    except msgspec.ValidationError as error:
        message = f"the plan's settings for the gate {spec.name!r}: {error}"
        refuse_unknown_names(encode(spec.settings), _gates()[spec.name, spec.version], message)
        raise Damaged("malformed", message) from error


@cache
def _gates() -> dict[tuple[str, int], type[Gate]]:
    """Loaded on first use, since the everyday commands ask no gate."""
    from rsistore.gates import bank, cheaper, holdout, paired, screened, sweep
    from rsistore.gates.presets import bounded, frontier, noise_band, repeats

    known: tuple[type[Gate], ...] = (
        bank.Bank,
        cheaper.Cheaper,
        holdout.Holdout,
        paired.Paired,
        screened.Screened,
        sweep.Sweep,
        bounded.Probe,
        bounded.Rerun,
        bounded.BoundedHoldout,
        frontier.Score,
        frontier.Highest,
        noise_band.Calibration,
        noise_band.TrainBand,
        noise_band.ValidationFloor,
        repeats.MeanDifference,
        repeats.Unmeasured,
    )
    return {(gate.name, gate.version): gate for gate in known}
