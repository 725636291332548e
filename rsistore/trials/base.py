"""What a runner takes and gives."""

import os
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import Literal, NamedTuple, Protocol

from rsistore.errors import Stopped
from rsistore.limits import OUTPUT_FOLDER_BYTES, OUTPUT_FOLDER_FILES
from rsistore.records.plans import Plan, TaskRef
from rsistore.records.trials import Ending, Fault, Isolation, Receipt, Usage
from rsistore.sandboxes.base import SandboxContext
from rsistore.store.folders import Found, Selection, find_files
from rsistore.store.snapshots import ObjectSource
from rsistore.trials.machine import MachineWatch
from rsistore.trials.models import Models
from rsistore.workspaces.changes import FoundChange


@dataclass(frozen=True)
class TrialContext:
    """All that the trials of one plan share."""

    plan: Plan
    source: ObjectSource
    models: Models
    environ: Mapping[str, str]
    passed: Mapping[str, str]  # the variables that the harness is given
    root: Path  # where relative mounts start
    cache: Path
    owner: str  # names the store, for the labels of containers
    hidden: tuple[Path, ...]  # what a confining sandbox must keep out of reach
    machine: MachineWatch

    def sandbox_context(self) -> SandboxContext:
        return SandboxContext(
            self.plan.harness, self.environ, self.owner, self.plan.images, self.hidden, self.root
        )


class EnvironmentResult(NamedTuple):
    """`state` is the content of each file of its final state, or None if it failed."""

    state: Mapping[str, bytes] | None
    log: bytes = b""
    usage: Usage | None = None


@dataclass
class TrialResult:
    """A receipt before it is stored. Whoever takes it deletes the folder `files`."""

    isolation: Isolation
    started_ms: int
    elapsed_ms: int = 0
    ending: Ending = "not_run"
    exit_code: int | None = None
    reward: int | None = None
    metric: str | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    against: str | None = None
    faults: list[Fault] = field(default_factory=list)
    usage: Usage | None = None
    verifier_usage: Usage | None = None
    output: bytes = b""
    stderr: bytes = b""
    feedback: str = ""
    trajectory: bytes | None = None
    files: Path | None = None
    change: FoundChange | None = None  # to the task's workspace
    environment: EnvironmentResult | None = None
    stopped: Stopped | None = None  # the budget's error, if that interrupted the trial
    ungraded: bool = False  # the harness left an output, and the verifier has not graded it
    suspect: bool = False  # the harness could have caused its fault, so the same command does not retry it

    @property
    def state(self) -> Mapping[str, bytes] | None:
        return self.environment.state if self.environment else None


class TrialSpec(NamedTuple):
    """One trial to run. With `stored`, no harness runs, and that receipt's output is graded."""

    tree: str
    task: TaskRef
    seed: int
    stored: Receipt | None = None
    keep: Callable[[TrialResult], None] | None = None  # makes the output durable, before it is graded
    compared: bool = False  # a verdict may rest on it
    # Under a pairwise judge: the reference's trial, or that this is it, or that it has not ended yet.
    against: Receipt | Literal["itself", "later"] | None = None


def output_files(folder: Path) -> dict[str, Found]:
    """What is kept of a result's `files`. Raises if they pass the limits."""
    if folder.is_symlink() or not os.listdir(folder):
        return {}
    kept = Selection(max_files=OUTPUT_FOLDER_FILES, max_bytes=OUTPUT_FOLDER_BYTES, skip_links=True)
    return find_files(folder, kept)


class Executor(Protocol):
    """Runs trials on the calling thread. Many threads may call it at once."""

    def run_trial(self, spec: TrialSpec, stop: Event) -> TrialResult: ...
    def close(self) -> None: ...


class Runner(Protocol):
    """Runs trials somewhere, and never writes the store. Its caller keeps at most `jobs` in flight."""

    jobs: int

    def submit(self, trial: TrialSpec) -> Future[TrialResult]:
        """Returns at once. A worker that is lost gives a result with a sandbox fault, not an exception."""

    def interrupt(self) -> None:
        """End the trials in flight, and all later ones, as interrupted."""

    def close(self) -> None: ...
