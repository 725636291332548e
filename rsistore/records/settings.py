"""What a store holds of rsis.toml. Fractions are decimals, which are stored as text.

These types are part of the format. What users may write, and its checks, are in config/keys.py.
"""

from decimal import Decimal
from typing import Annotated, Literal

from msgspec import UNSET, Meta, UnsetType

from rsistore.records.base import Part

Text = Annotated[str, Meta(min_length=1)]
Positive = Annotated[int, Meta(gt=0, le=2**53)]
VariableName = Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
# Any name. The schema of `rsis log --json` lists the built-in ones.
ProposerName = Annotated[
    str, Meta(extra_json_schema={"anyOf": [{"enum": ["command", "edits", "examples", "gepa", "llm"]}, {}]})
]

Split = Literal["train", "validation", "holdout"]
SPLITS: tuple[Split, ...] = ("train", "validation", "holdout")

Goal = Literal["lower", "higher"]

EDITS_FOLDER = "edits"

LARGEST = 10**6


def require_positive(**values: Decimal | None) -> None:
    for name, value in values.items():
        if value is not None and not (value.is_finite() and 0 < value <= LARGEST):
            raise ValueError(f"`{name}` must be above 0 and at most {LARGEST:,}, not {value}")


def role_variable(role: str) -> str:
    """The variable in which a command finds the name of this role's model."""
    return f"RSIS_MODEL_{role.upper().replace('-', '_')}"


class Plugin(Part, frozen=True):
    """An entry point, or a built-in with settings. `settings` is JSON text, as records hold no floats."""

    name: Text
    package: str | None = None
    version: str | None = None
    settings: str = "{}"


class HarnessSettings(Part, frozen=True):
    """What is being improved, and how one trial of it runs."""

    run: Text
    path: Text = "harness"
    setup: str = ""
    setup_inputs: tuple[str, ...] = ("**",)
    editable: tuple[str, ...] = ("**",)
    exclude: tuple[str, ...] = ()
    sandbox: Text = "process"
    timeout: Decimal = Decimal(60)
    env: tuple[VariableName, ...] = ()
    env_file: Text = ".env"
    deterministic: bool = False
    answers_by_tool: bool = False
    image: Text | None = None
    dockerfile: Text | None = None
    mounts: tuple[Text, ...] = ()
    network: Literal["none", "host"] | None = None
    cpus: Decimal | None = None
    memory_mb: Positive = 2048
    processes: Positive = 512
    plugin: Plugin | UnsetType = UNSET  # of the sandbox
    home: Literal["fresh"] | UnsetType = UNSET
    agent_files: tuple[Text, ...] | UnsetType = UNSET
    agent_version: Text | UnsetType = UNSET  # the command; the plan has what it printed


class Price(Part, frozen=True):
    """Dollars for a million tokens. Cached input costs as much as other input unless `cached` is given."""

    input: Decimal
    output: Decimal
    cached: Decimal | None = None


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
    aliases: tuple[Text, ...] | UnsetType = UNSET


class CustomVerifier(Part, frozen=True):
    """A command, run in a fresh copy of the file or folder at `path`; or a model with a rubric."""

    path: Text | None = None
    run: Text | None = None
    model: Text | ModelSettings | None = None
    rubric: Text | None = None
    timeout: Decimal = Decimal(60)
    pairwise: bool | UnsetType = UNSET


class EnvironmentSettings(Part, frozen=True):
    """A server beside each trial, run in a fresh copy of `path`. It must listen within `timeout`."""

    path: Text
    run: Text
    timeout: Decimal = Decimal(60)


class SplitSettings(Part, frozen=True):
    """Each split's share of the tasks, or the ids of its tasks."""

    train: Decimal | tuple[str, ...] | None = None
    validation: Decimal | tuple[str, ...] | None = None
    holdout: Decimal | tuple[str, ...] | None = None


class HoldoutSettings(Part, frozen=True):
    """How the sealed tasks are measured. `reuse` gives the reason for looking at spent tasks again."""

    repeats: Annotated[int, Meta(ge=1, le=1000)] = 3
    reuse: Text | None = None
    approvers: tuple[Text, ...] = ()  # public keys; one of them must sign off before the holdout opens
    witness: Text | None = None  # a folder or s3://bucket/path, where a team's holdouts are spent


class Budget(Part, frozen=True):
    """What a campaign may spend. An absent limit is no limit."""

    usd: Decimal | None = None
    tokens: Positive | None = None
    trials: Positive | None = None
    hours: Decimal | None = None


class ProposerSettings(Part, frozen=True):
    """Who suggests edits in `rsis loop`, and what an edit must pass before a comparison is paid for."""

    kind: ProposerName = "llm"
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
    plugin: Plugin | UnsetType = UNSET


class Terms(Part, frozen=True):
    """What `rsis amend` may change during a campaign, since no verdict depends on it."""

    budget: Budget
    version: str
    proposer: ProposerSettings | None = None
