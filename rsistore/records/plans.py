"""What must not change while harnesses are compared."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any, Literal

from msgspec import UNSET, UnsetType

from rsistore.records.base import ONE, Id, Kind, Part, Record
from rsistore.records.settings import (
    SPLITS,
    CustomVerifier,
    EnvironmentSettings,
    Goal,
    HarnessSettings,
    HoldoutSettings,
    ModelSettings,
    Plugin,
    Split,
    SplitSettings,
)
from rsistore.records.snapshots import Workspace


class Task(Part, frozen=True):
    """A task's content. It is stored as a blob, so that it can be withheld."""

    id: str
    input: str
    target: Any = None
    split: Split | None = None
    metadata: dict[str, Any] = {}
    group: str | UnsetType = UNSET
    target_alias: str | UnsetType = UNSET  # "42" beside "42.0", where the file cannot say which was meant


class TaskRef(Part, frozen=True):
    """A task in a plan. `name` is `suite/id`; a holdout task has a digest in place of its id."""

    name: str
    fingerprint: str
    content: Id
    files: Id | None = None  # the tree of a task that is a folder
    group: str | UnsetType = UNSET  # a digest that related tasks share, and copies of them too
    workspace: Workspace | UnsetType = UNSET

    def links(self) -> tuple[str | None, ...]:
        """What is stored of it, once its split is open."""
        return self.content, self.files, *(self.workspace.links() if self.workspace else ())

    @property
    def unit(self) -> str:
        """Tasks of one unit are not independent, so every interval counts them once."""
        return self.group or self.fingerprint

    @property
    def suite(self) -> str:
        return suite_of(self.name)


def suite_of(task_name: str) -> str:
    return task_name.partition("/")[0]


class PinnedEnvironment(Part, frozen=True):
    """A suite's environment, with the snapshot of its files."""

    settings: EnvironmentSettings
    tree: Id


class Suite(Part, frozen=True):
    """A set of tasks with one verifier. `grader` is the snapshot of a command verifier."""

    verifier: str | CustomVerifier
    grader: Id | None
    split: SplitSettings
    train: tuple[TaskRef, ...]
    validation: tuple[TaskRef, ...]
    holdout: tuple[TaskRef, ...]
    range: tuple[Decimal, Decimal] | None = None  # the verifier's worst and best number
    plugin: Plugin | UnsetType = UNSET  # of the verifier
    reader: Plugin | UnsetType = UNSET
    goal: Goal | UnsetType = UNSET  # its numbers are raw, and a pair is won by the better one
    seeds: str | UnsetType = UNSET  # names their series, if its tasks are seeds
    environment: PinnedEnvironment | UnsetType = UNSET

    @property
    def programs(self) -> dict[str, str]:
        """The trees of its grader and its environment, by those words."""
        trees = {"grader": self.grader, "environment": self.environment.tree if self.environment else None}
        return {what: tree for what, tree in trees.items() if tree}

    @property
    def is_pairwise(self) -> bool:
        return not isinstance(self.verifier, str) and bool(self.verifier.pairwise)

    @property
    def is_self_reported(self) -> bool:
        return self.verifier == LAST_NUMBER and not any(task.files for task in self.tasks())

    def tasks(self, *splits: Split) -> list[TaskRef]:
        return [task for split in splits or SPLITS for task in getattr(self, split)]


class GateSpec(Part, frozen=True):
    """A decision rule, with every setting spelled out so that a later default cannot change it."""

    name: str
    version: int
    settings: dict[str, Any]


class Stage(Part, frozen=True):
    """One kind of question that a campaign may ask."""

    gate: GateSpec
    splits: tuple[Split, ...]
    moves: Literal["last_kept"] | None = None


class Plan(Record, frozen=True):
    """Its id is the plan digest. Before `rsis start` a plan is a draft, and has no baseline."""

    kind = Kind.PLAN

    seed: int
    harness: HarnessSettings
    suites: dict[str, Suite]
    stages: dict[str, Stage]
    holdout: HoldoutSettings
    baseline: Id | None
    model: ModelSettings | None = None
    images: dict[str, str] = {}  # what a container is built from -> the id of its image
    protocol: str = "default"
    models: dict[str, ModelSettings] | UnsetType = UNSET  # by role; offered beside `model`
    agent: str | UnsetType = UNSET  # what `harness.agent_version` printed

    @property
    def has_holdout(self) -> bool:
        return any(suite.holdout for suite in self.suites.values())

    @property
    def has_pairwise_judge(self) -> bool:
        return any(suite.is_pairwise for suite in self.suites.values())

    @property
    def roles(self) -> dict[str, ModelSettings]:
        return self.models or {}

    def tasks(self, *splits: Split) -> list[TaskRef]:
        """The tasks of these splits (or of all), sorted by name."""
        tasks = [task for suite in self.suites.values() for task in suite.tasks(*splits)]
        return sorted(tasks, key=lambda task: task.name)

    def fingerprints(self, *splits: Split) -> set[str]:
        return {task.fingerprint for suite in self.suites.values() for task in suite.tasks(*splits)}

    def open_splits(self) -> tuple[Split, ...]:
        """The splits whose content is stored with the plan."""
        return ("train", "validation") if self.baseline else ("train",)

    def links(self) -> Iterator[str | None]:
        yield self.baseline
        for suite in self.suites.values():
            yield from suite.programs.values()
            for task in suite.tasks(*self.open_splits()):
                yield from task.links()


TIE = ONE // 2  # what a pairwise judge gives the reference, and an output that is as good
LAST_NUMBER = "last_number"  # the built-in verifier that takes the harness's word
TESTS_VERIFIER = "tests"  # the built-in one that runs the tests of a workspace

# The stages that every plan has.
RUN = "run"
JUDGE = "judge"
HOLDOUT = "holdout"
