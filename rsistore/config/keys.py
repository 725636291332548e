"""The keys of rsis.toml (docs/reference/configuration.md). `pinned` gives what is stored of a table."""

import re
from decimal import Decimal
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, UnsetType
from msgspec.structs import force_setattr, replace

from rsistore.config.extensions import PROPOSERS, SANDBOXES, VERIFIERS
from rsistore.config.tables import ConfigTable, Use
from rsistore.records.plans import LAST_NUMBER
from rsistore.records.settings import (
    LARGEST,
    SPLITS,
    CustomVerifier,
    EnvironmentSettings,
    Goal,
    HarnessSettings,
    ModelSettings,
    Positive,
    Price,
    ProposerSettings,
    Split,
    Text,
    VariableName,
    require_positive,
    role_variable,
)

CONFIG_FILE = "rsis.toml"

SuiteName = Annotated[str, Meta(pattern=r"^[^/\x00-\x1f]{1,64}$")]
RoleName = Annotated[str, Meta(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}$")]


_PUBLIC_KEY = re.compile(r"(?<!\S)ssh-ed25519\s+[A-Za-z0-9+/]{68}(?!\S)")


class HarnessConfig(ConfigTable, frozen=True):
    """What is being improved, and how one trial of it runs."""

    run: Text
    path: Text = "harness"
    setup: str = ""
    setup_inputs: tuple[str, ...] = ("**",)
    editable: tuple[str, ...] = ("**",)
    exclude: tuple[str, ...] = ()
    sandbox: Use = Use("process")
    timeout: Decimal = Decimal(60)
    env: tuple[VariableName, ...] = ()
    env_file: Text = ".env"
    deterministic: bool = False
    answers_by_tool: bool = False  # so a task's own answer in a tool call is no sign of a leak
    home: Literal["fresh", "user"] | None = None  # None is "user", with a warning
    agent_files: tuple[Text, ...] = ()  # all that the harness holds; they replace a workspace's own
    agent_version: Text | None = None  # a command, whose output the plan pins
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
        if self.sandbox.use in ("process", "harbor") and self.network == "none":
            raise ValueError(
                f'the `{self.sandbox.use}` sandbox cannot cut off the network; use "bwrap" or "docker"'
            )

    def pinned(self) -> HarnessSettings:
        name, home = self.sandbox.use, self.home if self.home == "fresh" else UNSET
        plugin = SANDBOXES.pin(name, self.sandbox.settings)
        return self.pin_as(HarnessSettings, sandbox=name, plugin=plugin, home=home)


class PriceConfig(ConfigTable, frozen=True):
    """Dollars for a million tokens. Cached input costs as much as other input unless `cached` is given."""

    input: Decimal
    output: Decimal
    cached: Decimal | None = None

    def __post_init__(self) -> None:
        for price in (self.input, self.output, self.cached):
            if price is not None and not (price.is_finite() and 0 <= price <= LARGEST):
                raise ValueError(f"a price must lie between 0 and {LARGEST:,}, not {price}")


class ModelConfig(ConfigTable, frozen=True):
    """A model that the gateway offers. `temperature` overrides a caller's, and `max_tokens` caps it."""

    name: Text
    api_base: Text | None = None
    api_key_env: VariableName | None = None
    temperature: Decimal | None = None
    max_tokens: Positive | None = None
    usd_per_million: PriceConfig | None = None
    timeout: Decimal = Decimal(120)
    trial_tokens: Positive | None = None
    prompt_file: Text | None = None
    aliases: tuple[Text, ...] = ()  # patterns of the other names that it answers to

    def __post_init__(self) -> None:
        require_positive(timeout=self.timeout)
        if self.temperature is not None and not (self.temperature.is_finite() and self.temperature >= 0):
            raise ValueError(f"`temperature` must not be negative, not {self.temperature}")
        if self.api_base and ("@" in self.api_base or "?" in self.api_base):
            raise ValueError("`api_base` is stored, so it may hold no password or query; use `api_key_env`")

    def pinned(self) -> ModelSettings:
        price = self.usd_per_million
        return self.pin_as(ModelSettings, usd_per_million=price.pin_as(Price) if price else None)


def pinned_model(model: str | ModelConfig | None) -> str | ModelSettings | None:
    return model.pinned() if isinstance(model, ModelConfig) else model


class VerifierConfig(Use, frozen=True):
    """A verifier by name; a command, run in a fresh copy of what is at `path`; or a model with a rubric."""

    path: Text | None = None
    run: Text | None = None
    model: Text | ModelConfig | None = None
    rubric: Text | None = None
    pairwise: bool = False
    timeout: Decimal = Decimal(60)

    def __post_init__(self) -> None:
        require_positive(timeout=self.timeout)
        given = {name for name in ("path", "run", "model", "rubric") if getattr(self, name)}
        if not self.use and given not in ({"path", "run"}, {"model", "rubric"}):
            raise ValueError("a verifier has `use`, or `path` and `run`, or `model` and `rubric`")
        if self.pairwise and not self.rubric:
            raise ValueError("`pairwise` is for a verifier with `model` and `rubric`")

    def pinned(self) -> str | CustomVerifier:
        return self.use or self.pin_as(CustomVerifier, model=pinned_model(self.model))


class EnvironmentConfig(ConfigTable, frozen=True):
    """A server beside each trial, run in a fresh copy of `path`. It must listen within `timeout`."""

    path: Text
    run: Text
    timeout: Decimal = Decimal(60)

    def __post_init__(self) -> None:
        require_positive(timeout=self.timeout)

    def pinned(self) -> EnvironmentSettings:
        return self.pin_as(EnvironmentSettings)


class SplitConfig(ConfigTable, frozen=True):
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


DEFAULT_SPLIT = SplitConfig(Decimal("0.3"), Decimal("0.4"), Decimal("0.3"))


class HoldoutConfig(ConfigTable, frozen=True):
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


class BudgetConfig(ConfigTable, frozen=True):
    """What a campaign may spend. An absent limit is no limit."""

    usd: Decimal | None = None
    tokens: Positive | None = None
    trials: Positive | None = None
    hours: Decimal | None = None

    def __post_init__(self) -> None:
        require_positive(usd=self.usd, hours=self.hours)


class ProposerConfig(ConfigTable, frozen=True):
    """Who suggests edits in `rsis loop`, and what an edit must pass before a comparison is paid for."""

    kind: Use = Use("llm")
    model: Text | ModelConfig | None = None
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
        if self.kind.use == "command" and not self.run:
            raise ValueError('a proposer of kind "command" needs `run`')

    def pinned(self) -> ProposerSettings:
        name, model = self.kind.use, pinned_model(self.model)
        return self.pin_as(
            ProposerSettings, kind=name, model=model, plugin=PROPOSERS.pin(name, self.kind.settings)
        )


class Columns(ConfigTable, frozen=True):
    """What the task file calls each field, where it has another name: a column, or a dotted path."""

    input: Text | None = None
    id: Text | None = None
    target: Text | None = None
    split: Text | None = None
    group: Text | None = None


class SplitFiles(ConfigTable, frozen=True):
    """A task file for each split. A split that has none takes its share of the first."""

    train: Text | None = None
    validation: Text | None = None
    holdout: Text | None = None

    def __post_init__(self) -> None:
        if not (self.train or self.validation):
            raise ValueError("name a file for `train` or `validation`")

    def by_split(self) -> dict[Split, str]:
        return {split: file for split in SPLITS if (file := getattr(self, split))}


class SuiteConfig(ConfigTable, frozen=True):
    """A file or folder of tasks, and how their answers are graded."""

    tasks: Text | SplitFiles | None = None
    verifier: VerifierConfig = VerifierConfig("exact")
    reader: Use | None = None
    split: SplitConfig = DEFAULT_SPLIT
    columns: Columns = Columns()
    template: Text | None = None
    labels: tuple[Text, ...] = ()  # the names of the targets 0, 1, 2 and so on
    range: tuple[Decimal, Decimal] | None = None
    goal: Goal | None = None
    environment: EnvironmentConfig | None = None

    def __post_init__(self) -> None:
        if self.goal:
            self._check_goal()
        elif not self.tasks:
            raise ValueError("`tasks` is missing; only a suite with a `goal` needs none")
        if self.template and self.columns.input:
            raise ValueError("`template` makes the input, so leave out `columns.input`")
        if self.range and not (all(end.is_finite() for end in self.range) and self.range[0] != self.range[1]):
            raise ValueError("`range` is [worst, best]: two different numbers")
        if self.range and self.verifier.rubric:
            raise ValueError("`range` is for a command verifier or Harbor tasks; a rubric scores from 0 to 1")

    def _check_goal(self) -> None:
        if self.verifier == VerifierConfig("exact"):
            force_setattr(self, "verifier", VerifierConfig(LAST_NUMBER))
        if self.range:
            raise ValueError("`goal` compares raw numbers, so leave out `range`")
        if self.verifier.rubric or self.verifier.use in VERIFIERS.built_in.keys() - {LAST_NUMBER}:
            raise ValueError("`goal` needs a verifier that gives a raw number, or none")
        if not self.tasks and (self.reader or self.template or self.labels or self.columns != Columns()):
            raise ValueError("`reader`, `template`, `labels` and `columns` have no use without `tasks`")

    @property
    def files(self) -> list[str]:
        if not self.tasks:
            return []
        return list(self.tasks.by_split().values()) if isinstance(self.tasks, SplitFiles) else [self.tasks]

    @property
    def program_paths(self) -> list[str]:
        """Of its grader and its environment."""
        return [path for path in (self.verifier.path, self.environment and self.environment.path) if path]

    @property
    def source(self) -> str:
        """For messages."""
        return " or ".join(self.files) or "the seeds"


class Config(ConfigTable, frozen=True):
    """One experiment's rsis.toml. The keys of `gate` depend on its `policy`."""

    harness: HarnessConfig
    suites: Annotated[dict[SuiteName, SuiteConfig], Meta(min_length=1)]
    seed: Annotated[int, Meta(ge=0, le=2**53)] = 0
    model: ModelConfig | None = None
    gate: dict[str, Any] = {}
    holdout: HoldoutConfig = HoldoutConfig()
    proposer: ProposerConfig | None = None
    budget: BudgetConfig = BudgetConfig()
    models: dict[RoleName, ModelConfig] = {}

    def __post_init__(self) -> None:
        if not self.model:
            force_setattr(self, "model", next(iter(self.models.values()), None))
        variables = {"RSIS_MODEL_ID"}
        by_name = {self.model.name: replace(self.model, aliases=())} if self.model else {}
        for role, model in self.models.items():
            if variables & (own := {role_variable(role), f"{role_variable(role)}_ID"}):
                raise ValueError(f"rename `models.{role}`, since {min(variables & own)} is taken")
            variables |= own
            if by_name.setdefault(model.name, plain := replace(model, aliases=())) != plain:
                message = f"`models.{role}` gives {model.name} a second set of settings"
                raise ValueError(f"{message}, and a request names only its model")

    def pinned_roles(self) -> dict[str, ModelSettings] | UnsetType:
        return {role: self.models[role].pinned() for role in sorted(self.models)} or UNSET
