"""The parts of rsis.toml that the store records. Fractions are decimals, which are stored as text."""

import re
from decimal import Decimal
from typing import Annotated, Literal

from msgspec import Meta

from rsistore.records.base import Part

Text = Annotated[str, Meta(min_length=1)]
Positive = Annotated[int, Meta(gt=0, le=2**53)]
VariableName = Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
Split = Literal["train", "validation", "holdout"]
SPLITS: tuple[Split, ...] = ("train", "validation", "holdout")

EDITS_FOLDER = "edits"

_LARGEST = 10**6
_PUBLIC_KEY = re.compile(r"(?<!\S)ssh-ed25519\s+[A-Za-z0-9+/]{68}(?!\S)")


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
    sandbox: Literal["process", "bwrap", "docker", "harbor"] = "process"
    timeout: Decimal = Decimal(60)
    env: tuple[VariableName, ...] = ()
    env_file: Text = ".env"
    deterministic: bool = False
    answers_by_tool: bool = False  # so a task's own answer in a tool call is no sign of a leak
    # For the sandboxes that confine:
    image: Text | None = None
    dockerfile: Text | None = None
    mounts: tuple[Text, ...] = ()
    network: Literal["none", "host"] | None = None
    cpus: Decimal | None = None
    memory_mb: Positive = 2048
    processes: Positive = 512

    def __post_init__(self) -> None:
        require_positive(timeout=self.timeout, cpus=self.cpus)
        if self.image and self.dockerfile:
            raise ValueError("give `image` or `dockerfile`, not both")
        if self.sandbox in ("process", "harbor") and self.network == "none":
            raise ValueError(
                f'the `{self.sandbox}` sandbox cannot cut off the network; use "bwrap" or "docker"'
            )


class Price(Part, frozen=True):
    """Dollars for a million tokens. Cached input costs as much as other input unless `cached` is given."""

    input: Decimal
    output: Decimal
    cached: Decimal | None = None

    def __post_init__(self) -> None:
        for price in (self.input, self.output, self.cached):
            if price is not None and not (price.is_finite() and 0 <= price <= _LARGEST):
                raise ValueError(f"a price must lie between 0 and {_LARGEST:,}, not {price}")


class ModelSettings(Part, frozen=True):
    """A model that the gateway offers. `temperature` overrides a caller's, and `max_tokens` caps it."""

    name: Text
    api_base: Text | None = None
    api_key_env: VariableName | None = None
    temperature: Decimal | None = None
    max_tokens: Positive | None = None
    usd_per_million: Price | None = None
    timeout: Decimal = Decimal(120)
    trial_tokens: Positive | None = None
    prompt_file: Text | None = None

    def __post_init__(self) -> None:
        require_positive(timeout=self.timeout)
        if self.temperature is not None and not (self.temperature.is_finite() and self.temperature >= 0):
            raise ValueError(f"`temperature` must not be negative, not {self.temperature}")
        if self.api_base and ("@" in self.api_base or "?" in self.api_base):
            raise ValueError("`api_base` is stored, so it may hold no password or query; use `api_key_env`")


BuiltinVerifier = Literal["exact", "contains", "regex", "number"]


class CustomVerifier(Part, frozen=True):
    """A command, run in a fresh copy of the file or folder at `path`; or a model with a rubric."""

    path: Text | None = None
    run: Text | None = None
    model: Text | ModelSettings | None = None
    rubric: Text | None = None
    timeout: Decimal = Decimal(60)

    def __post_init__(self) -> None:
        require_positive(timeout=self.timeout)
        given = {name for name in ("path", "run", "model", "rubric") if getattr(self, name)}
        if given not in ({"path", "run"}, {"model", "rubric"}):
            raise ValueError("a verifier has `path` and `run`, or `model` and `rubric`")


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
    approvers: tuple[Text, ...] = ()  # public keys; one of them must sign off before the holdout opens
    witness: Text | None = None  # a folder or s3://bucket/path, where a team's holdouts are spent

    def __post_init__(self) -> None:
        if not all(_PUBLIC_KEY.search(line) for line in self.approvers):
            raise ValueError(
                "each of `approvers` is a line that `rsis key` prints, or an Ed25519 .pub file's"
            )
        if self.witness and re.match(r"\w+://[^/]*@", self.witness):
            raise ValueError("`witness` is stored, so it may hold no password")


class Budget(Part, frozen=True):
    """What a campaign may spend. An absent limit is no limit."""

    usd: Decimal | None = None
    tokens: Positive | None = None
    trials: Positive | None = None
    hours: Decimal | None = None

    def __post_init__(self) -> None:
        require_positive(usd=self.usd, hours=self.hours)


class ProposerSettings(Part, frozen=True):
    """Who suggests edits in `rsis loop`, and what an edit must pass before a comparison is paid for."""

    kind: Literal["llm", "command", "edits", "examples", "gepa"] = "llm"
    model: Text | ModelSettings | None = None
    run: Text | None = None
    path: Text | None = None
    program: Text = "program.md"
    timeout: Decimal = Decimal(1800)
    env: tuple[VariableName, ...] = ()
    unconfined: bool = False
    mounts: tuple[Text, ...] = ()
    network: Literal["none", "host"] | None = None
    train_tasks: Positive = 500
    count: Annotated[int, Meta(ge=1, le=100_000)] | None = None
    patience: Positive | None = None
    max_growth: Positive = 65_536
    check: Text | None = None
    smoke: bool = False
    forbidden: tuple[Text, ...] = ()
    evaluations: Annotated[int, Meta(ge=0, le=10_000)] = 0
    learn: Text | None = None
    learning: Literal["offline", "online"] = "offline"

    def __post_init__(self) -> None:
        require_positive(timeout=self.timeout)
        if self.kind == "command" and not self.run:
            raise ValueError('a proposer of kind "command" needs `run`')


class Terms(Part, frozen=True):
    """What `rsis amend` may change during a campaign, since no verdict depends on it."""

    budget: Budget
    version: str
    proposer: ProposerSettings | None = None
