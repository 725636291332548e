"""Published protocols. Listing a policy here offers it in rsis.toml, and listing a gate lets it replay."""

from rsistore.gates.base import Gate, Policy
from rsistore.gates.presets import bounded, frontier, noise_band, repeats

POLICIES: tuple[type[Policy], ...] = (
    noise_band.NoiseBand,
    repeats.ThreeRepeat,
    repeats.SelfJudged,
    bounded.Bounded,
    frontier.Frontier,
)
GATES: tuple[type[Gate], ...] = (
    noise_band.Calibration,
    noise_band.TrainBand,
    noise_band.ValidationFloor,
    repeats.MeanDifference,
    repeats.Unmeasured,
    bounded.Probe,
    bounded.Rerun,
    bounded.BoundedHoldout,
    frontier.Score,
    frontier.Highest,
)
