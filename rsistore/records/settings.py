"""The parts of rsis.toml that the store records. Fractions are decimals, which are stored as text."""

from decimal import Decimal
from typing import Annotated, Literal

from msgspec import Meta

from rsistore.records.base import Part

Text = Annotated[str, Meta(min_length=1)]
Positive = Annotated[int, Meta(gt=0, le=2**53)]
Split = Literal["train", "validation", "holdout"]
SPLITS: tuple[Split, ...] = ("train", "validation", "holdout")

_LARGEST = 10**6


def require_positive(**values: Decimal | None) -> None:
    for name, value in values.items():
        if value is not None and not (value.is_finite() and 0 < value <= _LARGEST):
            raise ValueError(f"`{name}` must be above 0 and at most {_LARGEST:,}, not {value}")


class HarnessSettings(Part, frozen=True):
    """What is being improved, and how one trial of it runs."""

    run: Text
    path: Text = "harness"
    setup: str = ""
    setup_inputs: tuple[str, ...] = ("**",)
    editable: tuple[str, ...] = ("**",)
    exclude: tuple[str, ...] = ()
    sandbox: Literal["process"] = "process"
    timeout: Decimal = Decimal(60)
    env: tuple[Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")], ...] = ()
    env_file: Text = ".env"
    deterministic: bool = False

    def __post_init__(self) -> None:
        require_positive(timeout=self.timeout)


BuiltinVerifier = Literal["exact", "contains", "regex", "number"]


class CustomVerifier(Part, frozen=True):
    """A command that grades an output, run in a fresh copy of the file or folder at `path`."""

    path: Text
    run: Text
    timeout: Decimal = Decimal(60)

    def __post_init__(self) -> None:
        require_positive(timeout=self.timeout)


class SplitSettings(Part, frozen=True):
    """Each split's share of the tasks, or the ids of its tasks."""

    train: Decimal | tuple[str, ...] | None = None
    validation: Decimal | tuple[str, ...] | None = None
    holdout: Decimal | tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        shares = [value for split in SPLITS if isinstance(value := getattr(self, split), Decimal)]
        if not all(share.is_finite() and share >= 0 for share in shares):
            raise ValueError("a share must be a number, and not negative")
        # Thirds are typed as 0.33, and some people type percentages.
        if shares and not any(abs(sum(shares) / Decimal(whole) - 1) <= 0.015 for whole in (1, 100)):
            raise ValueError(f"the shares must add up to 1, not {sum(shares)}")


DEFAULT_SPLIT = SplitSettings(Decimal("0.3"), Decimal("0.4"), Decimal("0.3"))


class HoldoutSettings(Part, frozen=True):
    """How the sealed tasks are measured. `reuse` gives the reason for looking at spent tasks again."""

    repeats: Annotated[int, Meta(ge=1, le=1000)] = 3
    reuse: Text | None = None


class Budget(Part, frozen=True):
    """What a campaign may spend. An absent limit is no limit."""

    trials: Positive | None = None
    hours: Decimal | None = None

    def __post_init__(self) -> None:
        require_positive(hours=self.hours)


class Terms(Part, frozen=True):
    """What `rsis amend` may change during a campaign, since no verdict depends on it."""

    budget: Budget
    version: str
