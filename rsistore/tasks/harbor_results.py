"""One Harbor trial folder as plain data, whichever version of Harbor wrote it.

Harbor's own models reject some of its older output, so only the needed fields are read.
"""

import posixpath
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal

from rsistore import limits
from rsistore.records.base import scaled
from rsistore.records.imports import ImportedOutcome
from rsistore.records.lenient import (
    Json,
    at,
    count_at,
    nano_usd_at,
    objects_at,
    parse_object,
    text_at,
    time_ms_at,
)
from rsistore.records.trajectories import Trajectory
from rsistore.records.trials import Ending, Fault, Usage
from rsistore.tasks.atif import from_atif

# The exceptions beside which Harbor 0.26 counts no reward, by whose failure they report.
_FAULTS: dict[Literal["sandbox", "provider", "verifier"], str] = {
    "sandbox": """
        AddTestsDirError AgentSetupTimeoutError DownloadVerifierDirError DspyImportError
        EnvironmentStartTimeoutError GKEExecStreamClosedError GKEPodNotFoundError HealthcheckError
        MemoryLimitExceededError MissingExtraError RuntimeRequestError SSHAccessError SandboxBuildFailedError
        SandboxLikelyOutOfMemoryError ServiceOperationsUnsupportedError VercelScopeError""",
    "provider": """
        APIConnectionError APIError APIResponseValidationError AgentAuthenticationError
        ApiConnectionClosedError ApiConnectionError ApiError ApiInternalServerError ApiOverloadedError
        ApiProviderResourceNotFoundError ApiRateLimitError ApiResponseStalledError ApiUsageLimitError
        AuthenticationError BadRequestError BudgetExceededError InternalServerError ModelNotFoundError
        NetworkConnectionError NotFoundError PermissionDeniedError RateLimitError ServiceUnavailableError
        Timeout UnknownApiError UnprocessableEntityError UnsupportedModelParametersError
        UnsupportedParamsError""",
    "verifier": """
        RegradeError RewardFileEmptyError RewardFileNotFoundError VerifierOutputParseError
        VerifierTimeoutError""",
}
_SOURCES = {name: source for source, names in _FAULTS.items() for name in names.split()}

_ENDINGS: dict[str, Ending] = {
    "AgentTimeoutError": "timeout",
    "CancelledError": "interrupted",
    "ContextLengthExceededError": "token_limit",
    "ContextWindowExceededError": "token_limit",
    "OutputLengthExceededError": "token_limit",
    "OutputTokenExceededError": "token_limit",
}


@dataclass(frozen=True)
class HarborTrial:
    """`ending`, `fault` and `reward` mean what they do in a receipt. No secret is masked yet."""

    name: str
    task: str
    task_digest: str | None
    job_id: str | None
    agent: str | None
    model: str | None
    ending: Ending
    fault: Fault | None
    exceptions: tuple[str, ...]
    rewards: Json | None  # as the verifier gave them
    reward: int | None
    usage: Usage
    started_ms: int | None
    finished_ms: int | None

    @property
    def outcome(self) -> ImportedOutcome:
        if self.ending == "interrupted":
            return "interrupted"
        return "infra" if self.fault else "unscored" if self.reward is None else "scored"

    @property
    def reason(self) -> str | None:
        if self.fault:
            return f"{self.fault.source}: {self.fault.detail}"
        if self.exceptions:
            return ", ".join(self.exceptions)
        return "result.json is missing or not whole" if self.ending == "interrupted" else None


def read_object(path: Path) -> Json:
    """Empty unless the file is a whole JSON object: Harbor's writes are not atomic."""
    try:
        readable = path.is_file() and path.stat().st_size <= limits.RECORD_BYTES
        return (parse_object(path.read_bytes()) if readable else None) or {}
    except OSError:
        return {}


def read_trial(folder: Path) -> HarborTrial | None:
    """The trial in this folder, finished or not; None if the folder is something else."""
    result = read_object(folder / "result.json")
    if not (text_at(result, "task_name") and result.keys() & {"trial_name", "verifier_result"}):
        result = {}
    config = at(result, "config") or read_object(folder / "config.json")
    task = text_at(result, "task_name") or _unfinished_task(folder, config)
    if not task:
        return None
    # A multi-step trial keeps its usage, timings and exceptions in its steps.
    steps = objects_at(result, "step_results")
    parts = [*steps, result]
    errors = [part["exception_info"] for part in parts if text_at(part, "exception_info", "exception_type")]
    exceptions = tuple(dict.fromkeys(error["exception_type"] for error in errors))
    rewards = at(result, "verifier_result", "rewards")
    rewards = rewards if isinstance(rewards, dict) else None
    ending = _ending(parts, exceptions, rewards) if result else "interrupted"
    fault = None if ending == "interrupted" else _fault(parts, errors, ending, rewards)
    return HarborTrial(
        name=folder.name,
        task=task,
        task_digest=text_at(result, "task_checksum"),
        job_id=text_at(config, "job_id"),
        agent=text_at(result, "agent_info", "name"),
        model=text_at(config, "agent", "model_name") or text_at(result, "agent_info", "model_info", "name"),
        ending=ending,
        fault=fault,
        exceptions=exceptions,
        rewards=rewards,
        reward=None if fault or ending == "interrupted" else _reward(rewards),
        usage=_usage([result] if at(result, "agent_result") else steps),
        started_ms=time_ms_at(result, "started_at"),
        finished_ms=time_ms_at(result, "finished_at"),
    )


def _unfinished_task(folder: Path, config: Json) -> str | None:
    if text_at(config, "trial_name") and isinstance(at(config, "task"), dict):
        path = PurePosixPath((text_at(config, "task", "path") or "").replace("\\", "/"))
        return text_at(config, "task", "name") or path.name or folder.name
    # With no JSON to tell, the folder's name holds the first 32 characters of the task's.
    if "__" in folder.name and at(read_object(folder / "agent" / "trajectory.json"), "steps"):
        return folder.name.rpartition("__")[0]
    return None


def _ending(parts: list[Json], exceptions: tuple[str, ...], rewards: Json | None) -> Ending:
    if "CancelledError" in exceptions:
        return "interrupted"
    if rewards is None and not any(at(part, "agent_execution") or at(part, "agent_result") for part in parts):
        return "not_run"
    own = [name for name in exceptions if _SOURCES.get(name) != "verifier"]
    return _ENDINGS.get(own[0], "crashed") if own else "exited"


def _fault(parts: list[Json], errors: list[Json], ending: Ending, rewards: Json | None) -> Fault | None:
    names = [error["exception_type"] for error in errors]
    for name, error in zip(names, errors, strict=True):
        # From 0.26 Harbor records its own ruling, which the job's config may have overridden.
        counts = at(error, "policy", "has_valid_reward")
        if counts is False or (name in _SOURCES and not (counts and rewards)):
            return Fault(_SOURCES.get(name, "sandbox"), name)
    after = f" ({names[0]})" if names else ""
    if ending == "not_run":
        return Fault("sandbox", f"the agent never started{after}")
    if rewards is not None:
        return None if _reward(rewards) is not None else Fault("verifier", "no single reward within [0, 1]")
    # Harbor keeps only the first exception, so an agent's timeout can hide the verifier's failure.
    if not errors or any(at(part, "verifier") for part in parts):
        return Fault("verifier", f"no reward was given{after}")
    return None


def _reward(rewards: Json | None) -> int | None:
    """The value named `reward`, or the only value."""
    values = list((rewards or {}).values())
    value = values[0] if len(values) == 1 else at(rewards, "reward")
    return scaled(value) if isinstance(value, int | float) and 0 <= value <= 1 else None


def _usage(parts: list[Json]) -> Usage:
    def total(key: str, read: Callable[[Json, str, str], int | None] = count_at) -> int | None:
        known = [value for part in parts if (value := read(part, "agent_result", key)) is not None]
        return sum(known) if known else None

    return Usage(
        input_tokens=total("n_input_tokens"),
        cached_tokens=total("n_cache_tokens"),
        output_tokens=total("n_output_tokens"),
        nano_usd=total("cost_usd", nano_usd_at),
    )


def read_trajectory(folder: Path) -> Trajectory | None:
    """The conversation in a trial folder. An agent wrote these files, so no link is followed."""
    root = folder.resolve()
    found = (path for path in root.rglob("*.json") if path.resolve() == path)
    paths = {path.relative_to(root).as_posix() for path in found}
    return trajectory_among(paths, lambda path: read_object(root / path))


def trajectory_among(paths: Collection[str], read: Callable[[str], Json]) -> Trajectory | None:
    """The conversation in a trial's files: each step's trajectory in turn, with its continuations."""
    steps = objects_at(read("result.json"), "step_results") if "result.json" in paths else []
    documents: dict[str, Json] = {}
    for lead in ["", *(f"steps/{text_at(step, 'step_name')}/" for step in steps)]:
        path = _main_trajectory(paths, lead)
        while path in paths and path not in documents:
            documents[path] = read(path)
            continued = text_at(documents[path], "continued_trajectory_ref") or ""
            path = posixpath.join(posixpath.dirname(path), continued)
    trajectory = from_atif(*documents.values())
    return trajectory if trajectory.messages else None


def _main_trajectory(paths: Iterable[str], lead: str) -> str:
    places = (f"{lead}agent/", f"{lead}artifacts/")
    found = [path for path in paths if path.startswith(places) and path.endswith("/trajectory.json")]
    return min(found, key=lambda path: (path.count("/"), path), default="")
