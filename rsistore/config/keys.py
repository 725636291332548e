"""The keys of rsis.toml. docs/configuration.md explains them."""

from decimal import Decimal
from typing import Annotated, Any

from msgspec import Meta

from rsistore.records.base import Part
from rsistore.records.settings import (
    DEFAULT_SPLIT,
    Budget,
    BuiltinVerifier,
    CustomVerifier,
    HarnessSettings,
    HoldoutSettings,
    ModelSettings,
    ProposerSettings,
    SplitSettings,
    Text,
)

CONFIG_FILE = "rsis.toml"

SuiteName = Annotated[str, Meta(pattern=r"^[^/\x00-\x1f]{1,64}$")]


class Columns(Part, frozen=True):
    """What the task file calls each field, where it has another name."""

    input: Text | None = None
    id: Text | None = None
    target: Text | None = None
    split: Text | None = None


class SuiteSettings(Part, frozen=True):
    """A file or folder of tasks, and how their answers are graded."""

    tasks: Text
    verifier: BuiltinVerifier | CustomVerifier = "exact"
    split: SplitSettings = DEFAULT_SPLIT
    columns: Columns = Columns()
    range: tuple[Decimal, Decimal] | None = None

    def __post_init__(self) -> None:
        if self.range and not (all(end.is_finite() for end in self.range) and self.range[0] != self.range[1]):
            raise ValueError("`range` is [worst, best]: two different numbers")
        if self.range and not isinstance(self.verifier, str) and not self.verifier.run:
            raise ValueError("`range` is for a command verifier or Harbor tasks; a rubric scores from 0 to 1")


class Config(Part, frozen=True):
    """One experiment's rsis.toml. The keys of `gate` depend on its `policy`."""

    harness: HarnessSettings
    suites: Annotated[dict[SuiteName, SuiteSettings], Meta(min_length=1)]
    seed: Annotated[int, Meta(ge=0, le=2**53)] = 0
    model: ModelSettings | None = None
    gate: dict[str, Any] = {}
    holdout: HoldoutSettings = HoldoutSettings()
    proposer: ProposerSettings | None = None
    budget: Budget = Budget()
