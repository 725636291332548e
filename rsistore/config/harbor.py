"""A Harbor task's task.toml. As in Harbor, unknown keys are ignored and older spellings are read."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from rsistore.config.text import read_text
from rsistore.errors import BadInput
from rsistore.limits import CONFIG_BYTES

TASK_FILE = "task.toml"

Amount = Annotated[float, msgspec.Meta(ge=0, le=10**9)]
NetworkMode = Literal["public", "no-network", "allowlist"]

_HOST_VARIABLE = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}")
_MEGABYTES = {"G": 1024, "M": 1, "K": 1 / 1024}
_COMPOSE_FILE = "docker-compose.yaml"


class Healthcheck(msgspec.Struct):
    command: str
    interval_sec: Amount = 5
    timeout_sec: Amount = 30
    start_period_sec: Amount = 0
    start_interval_sec: Amount = 5
    retries: int = 3


class Environment(msgspec.Struct):
    docker_image: str | None = None
    build_timeout_sec: Amount = 600
    workdir: str | None = None
    env: dict[str, str] = {}
    cpus: Amount | None = None
    memory_mb: Annotated[int, msgspec.Meta(ge=0, le=10**9)] | None = None
    network_mode: NetworkMode | None = None
    healthcheck: Healthcheck | None = None
    os: str = "linux"
    gpus: int | None = None
    tpu: Any = None
    mcp_servers: list[Any] = []
    skills_dir: str | None = None
    # The older spellings of `memory_mb` and `network_mode`:
    memory: Any = None
    allow_internet: bool = True

    def __post_init__(self) -> None:
        self.network_mode = self.network_mode or ("public" if self.allow_internet else "no-network")
        if isinstance(self.memory, str):
            if not (size := re.fullmatch(r"(\d{1,9}(?:\.\d*)?) *([GMK])", self.memory.strip().upper())):
                raise ValueError('`memory` must be a size such as "2G" or "512M"')
            megabytes = int(float(size[1]) * _MEGABYTES[size[2]])
            if self.memory_mb not in (None, megabytes):
                raise ValueError("`memory` and `memory_mb` disagree")
            self.memory_mb = megabytes


class Agent(msgspec.Struct):
    timeout_sec: Amount | None = None
    user: str | int | None = None
    network_mode: NetworkMode | None = None


class Verifier(msgspec.Struct):
    timeout_sec: Amount = 600
    user: str | int | None = None
    network_mode: NetworkMode | None = None
    env: dict[str, str] = {}
    environment_mode: Literal["shared", "separate"] | None = None
    environment: Environment | None = None
    collect: list[Any] = []

    def __post_init__(self) -> None:
        if self.environment and self.environment_mode == "shared":
            raise ValueError('a verifier with an `environment` of its own cannot be "shared"')

    @property
    def is_separate(self) -> bool:
        return self.environment_mode == "separate" or self.environment is not None


class Artifact(msgspec.Struct):
    source: str
    exclude: list[str] = []
    service: str | None = None


class Step(msgspec.Struct):
    name: Annotated[str, msgspec.Meta(pattern=r"^(?!\.\.?$)[^/\x00]+$")]


class TaskConfig(msgspec.Struct):
    metadata: dict[str, Any] = {}
    environment: Environment = msgspec.field(default_factory=Environment)
    agent: Agent = msgspec.field(default_factory=Agent)
    verifier: Verifier = msgspec.field(default_factory=Verifier)
    artifacts: list[str | Artifact] = []
    steps: list[Step] = []

    @property
    def verifier_environment(self) -> Environment:
        return self.verifier.environment or self.environment

    @property
    def declared_artifacts(self) -> list[Artifact]:
        return [Artifact(each) if isinstance(each, str) else each for each in self.artifacts]

    def agent_image(self, folder: Path) -> str | Path:
        """An image's name, or a Dockerfile."""
        return self.environment.docker_image or folder / "environment" / "Dockerfile"

    def verifier_image(self, folder: Path) -> str | Path | None:
        """The image of a separate verifier that holds its own tests, if there is one."""
        if self.verifier.environment and self.verifier.environment.docker_image:
            return self.verifier.environment.docker_image
        dockerfile = folder / "tests" / "Dockerfile"
        return dockerfile if self.verifier.is_separate and dockerfile.is_file() else None

    def uploads_environment(self, folder: Path) -> bool:
        """Beside a ready image and no Dockerfile, environment/ holds files for the working folder."""
        files = folder / "environment"
        return bool(self.environment.docker_image) and files.is_dir() and not (files / "Dockerfile").exists()

    def host_variables(self) -> set[str]:
        """The host's variables that the task asks for, with no default."""
        tables = (self.environment.env, self.verifier.env, self.verifier_environment.env)
        asked = (_HOST_VARIABLE.fullmatch(value) for table in tables for value in table.values())
        return {found[1] for found in asked if found and found[2] is None}

    def beyond_native(self, folder: Path) -> Iterator[str]:
        """What the task asks for that only Harbor itself can give."""
        environments = (self.environment, self.verifier_environment)
        separate = self.verifier.is_separate
        built = ("environment", "tests") if separate else ("environment",)
        modes = [part.network_mode for part in (*environments, self.agent, self.verifier)]
        filtered = any(each.exclude or each.service not in (None, "main") for each in self.declared_artifacts)
        needs = {
            "several steps": self.steps,
            "Docker Compose": any((folder / part / _COMPOSE_FILE).exists() for part in built),
            "a system other than Linux": any(each.os.lower() != "linux" for each in environments),
            "a GPU or TPU": any(each.gpus or each.tpu for each in environments),
            "a list of allowed hosts": "allowlist" in modes,
            "MCP servers or skills": self.environment.mcp_servers or self.environment.skills_dir,
            "collect hooks": self.verifier.collect,
            "artifacts with `exclude` or `service`": separate and filtered,
            "an earlier trajectory": (folder / "trajectory.json").exists(),
        }
        return (need for need, needed in needs.items() if needed)


def read_config(folder: Path) -> TaskConfig:
    path = folder / TASK_FILE
    try:
        return msgspec.convert(tomllib.loads(read_text(path, CONFIG_BYTES)), TaskConfig, strict=False)
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        cause = str(error).replace("`$.", "`")
        raise BadInput("tasks", f"{path}: {cause}", "mend it; `harbor lint` checks a task") from error


def filled_in(variables: Mapping[str, str], passed: Mapping[str, str]) -> dict[str, str]:
    """`${NAME}` and `${NAME:-default}` take their values from `passed`, never from the host."""

    def value(text: str) -> str:
        found = _HOST_VARIABLE.fullmatch(text)
        return passed.get(found[1], found[2] or "") if found else text

    return {name: value(text) for name, text in variables.items()}
