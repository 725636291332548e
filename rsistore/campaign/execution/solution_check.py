"""Grading a train task's real solution where trials run. `mine` saw it pass only outside the sandbox."""

from contextlib import ExitStack, closing
from threading import Event

from rsistore.campaign.planning.planner import LivePlan
from rsistore.config.variables import passed_variables
from rsistore.experiment.handle import Experiment
from rsistore.records.plans import TaskRef
from rsistore.sandboxes.base import Exit, SandboxContext
from rsistore.sandboxes.registry import open_sandbox
from rsistore.store.index import Index
from rsistore.store.objects import PACK, Store, create_store
from rsistore.store.scratch import scratch_folder
from rsistore.trials.harness_copies import SetupFailed
from rsistore.trials.workspaces.copies import WorkspaceCopies
from rsistore.workspaces.changes import NO_CHANGE, load_change
from rsistore.workspaces.protected import RowTests


def run_solution(experiment: Experiment, live: LivePlan, ref: TaskRef) -> tuple[Exit, bool]:
    """How its setup or tests ended, and whether its `solution` holds more than tests. It records nothing."""
    config, plan, task, workspaces = live.config, live.plan, live.tasks[ref.content], live.workspaces
    assert ref.workspace
    with ExitStack() as stack:
        create_store(scratch := stack.enter_context(scratch_folder()))
        store = stack.enter_context(closing(Store(scratch / PACK, Index(), writable=True)))
        live.store_refs(store, secrets := experiment.secrets(config), [ref])
        change, tests = workspaces.solution(task, workspaces.beside[ref.suite]), RowTests.of(task)
        workspaces.store(store, secrets, (change.before, change.after))
        solution = load_change(store, change).without(tests.is_protected)
        hidden = (experiment.root, *experiment.private_paths(config), *workspaces.places)
        context = SandboxContext(
            plan.harness, experiment.environ, "doctor", plan.images, hidden, experiment.root
        )
        sandbox = stack.enter_context(closing(open_sandbox(context)))
        passed = passed_variables(experiment.root, config.harness, experiment.environ)
        cache = (experiment.folder if experiment.folder.is_dir() else scratch) / "cache"
        copies = stack.enter_context(WorkspaceCopies(store, sandbox, passed, cache))
        try:
            ended = copies.run_tests(ref.workspace, tests, solution, scratch / "workspace", Event())
        except SetupFailed as failed:
            ended = failed.ended
        return ended, solution != NO_CHANGE
