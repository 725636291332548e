"""What an importer gives: the jobs that it found at a path. Their secrets are masked afterwards."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rsistore.errors import BadInput
from rsistore.records.imports import ImportedOutcome
from rsistore.records.trials import Usage


@dataclass(frozen=True)
class FoundTrial:
    """`reward` lies in [0, 1], or is None if the trial got none. `reason` says what went wrong."""

    task: str
    reward: float | None
    name: str = ""  # by default, the task's
    outcome: ImportedOutcome | None = None  # by default "scored" or "unscored", by the reward
    reason: str | None = None
    rewards: Mapping[str, Any] | None = None  # the verifier's own values
    usage: Usage = field(default_factory=Usage)
    agent: str | None = None
    model: str | None = None
    task_digest: str | None = None
    files: Mapping[str, Path] = field(default_factory=dict)  # to keep as evidence, by name


@dataclass(frozen=True)
class FoundJob:
    """One harness's trials, as another tool ran them."""

    name: str
    trials: Sequence[FoundTrial]
    source_id: str | None = None
    planned: int | None = None
    files: Mapping[str, Path] = field(default_factory=dict)
    left_out: Sequence[Path] = ()  # what could not be read or kept
    configs: Sequence[dict[str, Any]] = ()  # the tool's saved settings, whose credentials are masked


def reward_out_of(score: float, out_of: float, what: str, hint: str) -> float:
    """`what` says where the score stands and how it is written. NaN is one that could not be read."""
    if not 0 < out_of < math.inf:
        raise BadInput(
            "usage", f"`out_of` must be above 0, not {out_of:g}", "give the best score, such as 100"
        )
    if not math.isfinite(score):
        raise BadInput("file", f"{what}, which cannot be read as a number", hint)
    if not 0 <= score <= out_of:
        hint = f"give the best score, as in `--set out_of=100`, or {hint}"
        raise BadInput("file", f"{what}, which is not from 0 to {out_of:g}", hint)
    return score / out_of
