"""Starting the harness on one train task to see where its calls go. No call that costs money is sent on."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from decimal import Decimal
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Event, Thread, Timer
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from rsistore.campaign.planning.planner import LivePlan
from rsistore.config.variables import passed_variables
from rsistore.errors import Stopped, last_line
from rsistore.experiment.handle import Experiment
from rsistore.gateway.meter import CallCost, Role, Unmetered
from rsistore.gateway.server import ModelSession
from rsistore.records.plans import TaskRef
from rsistore.records.settings import ModelSettings
from rsistore.sandboxes.base import GatewayAccess
from rsistore.store.index import Index
from rsistore.store.objects import PACK, Store, create_store
from rsistore.store.scratch import remove_folder, scratch_folder
from rsistore.store.snapshots import store_tree
from rsistore.trials.base import TrialContext, TrialSpec
from rsistore.trials.environment import end_of_log
from rsistore.trials.executor import TrialExecutor
from rsistore.trials.machine import MachineWatch
from rsistore.trials.models import Models

_LONGEST = Decimal(60)  # seconds
_AFTER_FIRST_CALL = 2  # seconds, for the calls that it makes beside that one
_PROXY_REQUEST = re.compile(rb"[A-Z]+ (?:\w+://)?([\w.-]+)")


class DryRun(NamedTuple):
    callers: set[Role]  # whose call for a model that is on offer reached the gateway
    unserved: list[str]  # what the gateway could not serve, and why
    hosts: list[str]  # that the harness tried to reach by itself
    ending: str  # with the last line of its log
    environment_failure: str | None  # with the end of its log


def dry_run(
    experiment: Experiment, live: LivePlan, task: TaskRef, *, only_environment: bool = False
) -> DryRun:
    """It records nothing: the work folder and the task go into a temporary store."""
    config, stop = live.config, Event()
    suite = replace(
        live.plan.suites[task.suite], verifier="exact", grader=None, range=None, plugin=UNSET, train=(task,)
    )
    harness = replace(live.plan.harness, timeout=min(live.plan.harness.timeout, _LONGEST))
    if only_environment:
        harness, task = replace(harness, run="true", setup=""), replace(task, workspace=UNSET)
    plan, secrets = (
        replace(live.plan, harness=harness, suites={task.suite: suite}),
        experiment.secrets(config),
    )
    with ExitStack() as stack:
        create_store(scratch := stack.enter_context(scratch_folder()))
        store = stack.enter_context(closing(Store(scratch / PACK, Index(), writable=True)))
        live.store_refs(store, secrets, [task])
        if suite.environment:
            store_tree(store, live.trees[suite.environment.tree], secrets)
        tree = store_tree(store, experiment.harness_files(config), secrets)
        proxy, hosts = stack.enter_context(_refusing_proxy())
        meter = _RefusingMeter(stop)
        models = stack.enter_context(closing(_WatchedModels(meter, experiment.variables(config), proxy)))
        context = TrialContext(
            plan,
            store,
            models,
            experiment.environ,
            passed_variables(experiment.root, config.harness, experiment.environ),
            experiment.root,
            (experiment.folder if experiment.folder.is_dir() else scratch) / "cache",
            "doctor",
            (experiment.root, *experiment.private_paths(config), *live.workspaces.places),
            stack.enter_context(closing(MachineWatch(Event()))),
        )
        executor = stack.enter_context(closing(TrialExecutor(context)))
        result = executor.run_trial(TrialSpec(tree, task, 0), stop)
        if result.files:
            remove_folder(result.files)
        calls = [session.close() for session in models.sessions]
    faults = tuple(
        one.summary for each in calls for one in each.failures if one.kind == "unserved" and not one.probe
    )
    errors = (call.error or "" for each in calls for call in each.trajectory.calls)
    unserved = [secrets.mask_text(error) for error in errors if error.startswith(faults)]
    how = next((fault.detail for fault in result.faults if fault.source == "sandbox"), result.ending)
    log = last_line(secrets.mask(result.stderr).decode(errors="replace"))[:200]
    failure = next((fault.detail for fault in result.faults if fault.source == "environment"), None)
    if failure and result.environment and result.environment.log.strip():
        failure += f": {end_of_log(secrets.mask(result.environment.log).decode(errors='replace'))}"
    ending = f"{how}: {log}" if log else how
    return DryRun(meter.callers, sorted(set(unserved)), sorted(set(hosts)), ending, failure)


class _RefusingMeter(Unmetered):
    def __init__(self, stop: Event) -> None:
        self.callers, self._timer = set[Role](), Timer(_AFTER_FIRST_CALL, stop.set)
        self._timer.daemon = True

    def reserve(self, role: Role, worst_case: CallCost) -> str:
        if not self.callers:
            self._timer.start()
        self.callers.add(role)
        raise Stopped("budget", "`rsis doctor` sends none of the harness's calls on", "run `rsis run`")


class _WatchedModels(Models):
    def __init__(self, meter: _RefusingMeter, variables: Mapping[str, str], proxy: str) -> None:
        super().__init__(meter, variables)
        self.sessions, self._proxy = list[ModelSession](), proxy

    def open(
        self,
        model: ModelSettings,
        role: Role,
        prompt: str | None = None,
        others: Mapping[str, ModelSettings] = {},
    ) -> tuple[ModelSession, GatewayAccess]:
        session, access = super().open(model, role, prompt, others)
        self.sessions.append(session)
        return session, access._replace(proxy=self._proxy)


@contextmanager
def _refusing_proxy() -> Iterator[tuple[str, list[str]]]:
    """Its address, and the hosts that it is asked for. It connects to none."""
    hosts: list[str] = []

    class Refusal(StreamRequestHandler):
        def handle(self) -> None:
            if asked := _PROXY_REQUEST.match(self.rfile.readline(4096)):
                hosts.append(asked[1].decode().lower())
            self.wfile.write(b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\nconnection: close\r\n\r\n")

    with ThreadingTCPServer(("127.0.0.1", 0), Refusal) as server:
        server.daemon_threads = True
        Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}", hosts
        finally:
            server.shutdown()
