"""The plan that the live files describe."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import UNSET
from msgspec.structs import replace

from rsistore import limits
from rsistore.campaign.planning.agent import installed_agent
from rsistore.campaign.planning.workspaces import PlannedWorkspaces
from rsistore.config.extensions import SANDBOXES, VERIFIERS
from rsistore.config.keys import CONFIG_FILE, Config
from rsistore.config.loader import convert_table
from rsistore.config.unused import refuse_unused_keys
from rsistore.errors import BadInput
from rsistore.experiment.handle import Experiment
from rsistore.gates.base import Policy, spec_of
from rsistore.gates.holdout import Holdout
from rsistore.gates.kelly import GOAL_TARGET
from rsistore.gates.registry import DEFAULT_POLICY, gate_of, policy_named
from rsistore.gates.sweep import Sweep
from rsistore.records.base import Kind, encode, object_id, record_id
from rsistore.records.plans import HOLDOUT, RUN, PinnedEnvironment, Plan, Stage, Suite, Task, TaskRef
from rsistore.records.settings import SPLITS, HoldoutSettings, Split, SplitSettings
from rsistore.rules import pairwise
from rsistore.sandboxes.registry import pin_images
from rsistore.store.folders import Found, Selection, find_files
from rsistore.store.objects import Store
from rsistore.store.secrets import Secrets
from rsistore.store.snapshots import hash_tree, store_tree
from rsistore.tasks.placement import Unplaced, groups_of, place
from rsistore.tasks.rows import SuiteTasks, read_tasks
from rsistore.tasks.seeds import seed_tasks
from rsistore.trials.verifiers.functions import check_verifier


@dataclass
class LivePlan:
    """A plan, with the live content behind its digests."""

    plan: Plan
    config: Config
    workspaces: PlannedWorkspaces
    tasks: dict[str, Task] = field(default_factory=dict)  # by content id
    trees: dict[str, dict[str, Found]] = field(default_factory=dict)  # graders and task folders, by id
    notes: dict[str, Sequence[str]] = field(default_factory=dict)  # by suite, on how its file was read
    sources: dict[str, tuple[Path, Selection]] = field(default_factory=dict)  # where each of them is from

    def store_plan(self, store: Store, secrets: Secrets) -> str:
        for suite in self.plan.suites.values():
            for tree in suite.programs.values():
                store_tree(store, self.trees[tree], secrets)
        self.store_tasks(store, secrets, *self.plan.open_splits())
        secrets.guard(CONFIG_FILE)(encode(self.plan))
        return store.put(self.plan)

    def store_tasks(self, store: Store, secrets: Secrets, *splits: Split) -> None:
        self.store_refs(store, secrets, self.plan.tasks(*splits))

    def store_refs(self, store: Store, secrets: Secrets, refs: Sequence[TaskRef]) -> None:
        for ref in refs:
            data = encode(self.tasks[ref.content])
            secrets.guard(f"task {ref.name}")(data)
            store.put_bytes(data)
            if ref.files:
                store_tree(store, self.trees[ref.files], secrets)
        self.workspaces.store_workspaces(store, secrets, refs)


def policy_of(config: Config, default: str = DEFAULT_POLICY) -> Policy:
    settings = {key.lower(): value for key, value in config.gate.items()}
    name = str(settings.pop("policy", default)).strip().lower()
    if name == DEFAULT_POLICY and all(suite.goal for suite in config.suites.values()):
        settings.setdefault("target", GOAL_TARGET)
    return convert_table(settings, policy_named(name), "gate")


def placement_of(plan: Plan) -> dict[str, Split]:
    return {fingerprint: split for split in SPLITS for fingerprint in plan.fingerprints(split)}


class Planner:
    """Reads the live files once."""

    def __init__(
        self,
        experiment: Experiment,
        config: Config,
        default_policy: str = DEFAULT_POLICY,
        pinned: Plan | None = None,
        *,
        as_released: bool = False,
        series: str = "0",
    ) -> None:
        """`series` names the seeds of a suite that has no task file, unless `pinned` does."""
        self._experiment, self._config = experiment, config
        self._policy = policy_of(config, default_policy)
        if self._policy.name != DEFAULT_POLICY and any(suite.goal for suite in config.suites.values()):
            message = f"{CONFIG_FILE}: the {self._policy.name} policy takes no suite with a `goal`"
            raise BadInput("config", message, "leave out `gate.policy`, or give the suite a `range` instead")
        pinned_series = (
            (suite.seeds for suite in pinned.suites.values() if suite.seeds) if pinned else iter(())
        )
        self._series = next(pinned_series, series)
        self._suites = {
            name: read_tasks(suite, experiment.path, as_released=as_released)
            if suite.tasks
            else SuiteTasks([(task, None) for task in seed_tasks(name, self._series)], suite.split)
            for name, suite in config.suites.items()
        }
        self._read = {name: suite.tasks for name, suite in self._suites.items()}
        self._workspaces = PlannedWorkspaces(experiment, config, pinned)
        for name, tasks in self._read.items():
            for file in config.suites[name].files[:1]:
                self._workspaces.add_suite(name, [task for task, _ in tasks], experiment.path(file))
        self._unplaced = {
            name: [
                Unplaced(task.id, self._workspaces.fingerprint(name, task), task.split, task.group or None)
                for task, _ in tasks
            ]
            for name, tasks in self._read.items()
        }
        self._groups = groups_of(self._unplaced)

    @property
    def fingerprints(self) -> set[str]:
        return {task.fingerprint for tasks in self._unplaced.values() for task in tasks}

    def draft(
        self, baseline: str | None, *, seen: Collection[str] = (), earlier: Mapping[str, Split] = {}
    ) -> LivePlan:
        """`seen` tasks are kept out of the holdout, and `earlier` ones stay where they were."""
        config = self._config
        to_place = {name: (tasks, self._suites[name].split) for name, tasks in self._unplaced.items()}
        placed = place(to_place, seen=seen, earlier=earlier)
        stages = {
            RUN: Stage(spec_of(Sweep()), ("train",)),
            HOLDOUT: Stage(spec_of(Holdout(config.holdout.repeats)), ("holdout",)),
            **self._policy.stages(),
        }
        folders = [
            folder
            for name, tasks in self._read.items()
            for (_, folder), split in zip(tasks, placed[name], strict=True)
            if folder and split
        ]
        experiment, harness = self._experiment, config.harness.pinned()
        if harness.plugin:
            SANDBOXES.load(harness.sandbox, harness.plugin)
        images = pin_images(
            harness,
            experiment.root,
            folders,
            environ=experiment.environ,
            on_image=lambda name: experiment.observer.activity(f"getting the image {name}"),
        )
        suites: dict[str, Suite] = {}
        plan = Plan(
            config.seed,
            harness,
            suites,
            stages,
            config.holdout.pin_as(HoldoutSettings),
            baseline,
            config.model.pinned() if config.model else None,
            images,
            self._policy.name,
            config.pinned_roles(),
            installed_agent(experiment, config, images),
        )
        draft = LivePlan(
            plan, config, self._workspaces, notes={name: suite.notes for name, suite in self._suites.items()}
        )
        suites.update({name: self._suite(draft, name, splits) for name, splits in placed.items()})
        for stage in stages.values():
            gate_of(stage.gate).check(plan, stage)
        pairwise.check_plan(plan)
        return draft

    def _suite(self, draft: LivePlan, name: str, splits: list[Split | None]) -> Suite:
        settings = self._config.suites[name]
        has_folders = any(folder for _, folder in self._read[name])
        refuse_unused_keys(name, settings, has_folders=has_folders)
        refs: dict[Split, list[TaskRef]] = {split: [] for split in SPLITS}
        for (task, folder), unplaced, split in zip(
            self._read[name], self._unplaced[name], splits, strict=True
        ):
            if split is None:
                continue
            content = object_id(Kind.BLOB, encode(task))
            draft.tasks[content] = task
            files = _snapshot(draft, folder, Selection(hint="make the task smaller")) if folder else None
            # An id can give a task away, so a sealed task goes by its digest.
            label = f"#{content[:12]}" if split == "holdout" else task.id
            group = self._groups.get(unplaced.fingerprint, UNSET)
            workspace = self._workspaces.of(name, task)
            refs[split].append(
                TaskRef(f"{name}/{label}", unplaced.fingerprint, content, files, group, workspace=workspace)
            )
        train, validation, holdout = (
            tuple(sorted(refs[split], key=lambda ref: ref.name)) for split in SPLITS
        )
        verifier = settings.verifier
        suite = Suite(
            verifier.pinned(),
            self._program(draft, "grader", f"{name}.verifier", verifier.path) if verifier.path else None,
            settings.split.pin_as(SplitSettings),
            train,
            validation,
            holdout,
            settings.range,
            goal=settings.goal or UNSET,
            seeds=UNSET if settings.tasks else self._series,
        )
        if has_folders:
            return suite
        suite = replace(suite, reader=self._suites[name].reader)
        if environment := settings.environment:
            tree = self._program(draft, "environment", f"{name}.environment", environment.path)
            suite = replace(suite, environment=PinnedEnvironment(environment.pinned(), tree))
        if verifier.use:
            suite = replace(suite, plugin=VERIFIERS.pin(verifier.use, verifier.settings))
            tasks = [draft.tasks[ref.content] for split in SPLITS for ref in refs[split]]
            if not settings.goal:
                function = VERIFIERS.load(verifier.use, suite.plugin)
                check_verifier(function, tasks, settings.source, needs_state=bool(environment))
        return suite

    def _program(self, draft: LivePlan, what: str, table: str, written: str) -> str:
        """The snapshot of a grader or an environment."""
        experiment, key = self._experiment, f"`suites.{table}.path`"
        path, harness = experiment.path(written), experiment.path(self._config.harness.path)
        if not path.exists():
            raise BadInput("file", f"the {what} {written} does not exist", f"check {key}")
        if harness.is_relative_to(path):
            hint = f"name the {what}'s own file or folder, so that editing the harness does not change it"
            raise BadInput("config", f"{CONFIG_FILE}: {key} holds the harness", hint)
        task_files = experiment.task_files(self._config)
        hint = f"the {what} may have {limits.TREE_FILES:,} files; list the rest in a .gitignore inside it"
        return _snapshot(draft, path, Selection(frozenset(task_files), (), path, task_files, hint=hint))


def _snapshot(draft: LivePlan, path: Path, selection: Selection) -> str:
    files = find_files(path, replace(selection, skip_litter=True))
    tree = record_id(hash_tree(files))
    draft.trees[tree], draft.sources[tree] = files, (path, selection)
    return tree
