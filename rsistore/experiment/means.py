"""What a trial took and measured, as results give it."""

from msgspec import Struct


class ArmMeans(Struct, frozen=True):
    """Of one trial of a harness, over the pairs that both arms ran. Null is unknown."""

    trials: int
    usd: float | None
    tokens: float | None
    seconds: float
    metrics: dict[str, float]
