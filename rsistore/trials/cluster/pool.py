"""One worker on each node of the cluster, and a new one for each that is lost."""

import os
import threading
import time
from collections import Counter
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rsistore.errors import RsisError, Stopped, last_line
from rsistore.records.trials import Fault, Isolation
from rsistore.sandboxes.base import POLL_SECONDS
from rsistore.store.scratch import new_scratch_folder, remove_folder
from rsistore.trials.base import TrialContext, TrialResult, TrialSpec
from rsistore.trials.cluster.channel import answer
from rsistore.trials.cluster.driver_service import DriverService
from rsistore.trials.cluster.worker import Worker, WorkerSetup
from rsistore.version import __version__

_ROSTER_SECONDS = 1
_START_SECONDS = 300
_CLOSE_SECONDS = 30
_SILENT_SECONDS = 120  # a worker that is well calls in every few seconds, however long its trials take
_SPARE_THREADS = 4  # for the calls on a worker that are not trials
_MOST_FAILED_STARTS = 3

_HANGS = "it stopped answering"
_HINT = "check that the cluster has a node with a CPU, and rsistore[ray] on each; finished trials are kept"


class _Member:
    """The driver's hold on one worker."""

    def __init__(self, node: str, cpus: float, context: TrialContext, jobs: int) -> None:
        self.cpus, self.busy, self.hangs = cpus, 0, False
        self.host = DriverService(context.source, context.models.meter, context.machine)
        placed = NodeAffinitySchedulingStrategy(node, soft=False)
        actor = ray.remote(Worker).options(
            num_cpus=0, max_concurrency=jobs + _SPARE_THREADS, scheduling_strategy=placed
        )
        self.actor: Any = actor.remote()

    def serve(self) -> None:
        """Answer the worker's calls until it is gone."""
        answers: dict[int, object] = {}
        with suppress(RayError):
            while True:
                calls = self.get(self.actor.exchange.remote(answers), _SILENT_SECONDS)
                answers = {call.number: answer(getattr(self.host, call.method), call) for call in calls}

    def get(self, reply: Any, seconds: int) -> Any:
        """It waits a second at a time, so that time in which the driver was suspended does not count."""
        for _ in range(seconds):
            with suppress(GetTimeoutError):
                return ray.get(reply, timeout=1)
        self.hangs = True
        raise GetTimeoutError(_HANGS)


class WorkerPool:
    """A Performer whose trials each go to the worker that has the fewest for its CPUs."""

    def __init__(self, context: TrialContext, jobs: int) -> None:
        self._context, self._jobs = context, jobs
        self._members: dict[str, _Member] = {}  # by node, from their start
        self._ready: list[_Member] = []
        self._threads: list[threading.Thread] = []
        self._failed_starts: Counter[str] = Counter()
        self._failure: RsisError | None = None
        self._changed, self._closing = threading.Condition(), threading.Event()
        self._recruiter = threading.Thread(target=self._recruit, name="recruiter", daemon=True)
        self._recruiter.start()

    def wait_for_workers(self) -> None:
        """Until every node that is there now has one, so that the first trials are spread."""
        with self._changed:
            self._changed.wait_for(
                lambda: self._failure or (self._ready and len(self._ready) == len(self._members)),
                _START_SECONDS,
            )
            if not self._ready:
                raise self._failure or Stopped("infra", "no Ray worker started", _HINT)

    def run_trial(self, trial: TrialSpec, stop: threading.Event) -> TrialResult:
        lost = TrialResult(Isolation(self._context.plan.harness.sandbox), time.time_ns() // 1_000_000)
        if not (member := self._take(stop)):
            return _ended(lost, stop, "the Ray cluster has no worker")
        ticket, folder = os.urandom(8).hex(), new_scratch_folder("rsis-output-")
        member.host.folders[ticket] = lost.files = folder
        if trial.keep:
            member.host.keepers[ticket] = trial.keep
        try:
            running = member.actor.run_trial.remote(trial._replace(keep=None), ticket, bool(trial.keep))
            result = _awaited(running, member, stop)
        except RayError as error:
            self._stand_down(member)
            return _ended(lost, stop, f"its Ray worker was lost: {_cause(error)}")
        finally:
            del member.host.folders[ticket]
            member.host.keepers.pop(ticket, None)
            with self._changed:
                member.busy -= 1
        if isinstance(result, RsisError):
            remove_folder(folder)
            raise result
        result.files = folder
        return result

    def close(self) -> None:
        self._closing.set()
        self._recruiter.join()
        with self._changed:
            closed = [member.actor.close.remote() for member in self._ready]
            members = list(self._members.values())
        ray.wait(closed, num_returns=len(closed), timeout=_CLOSE_SECONDS)
        for member in members:
            ray.kill(member.actor)
        for thread in self._threads:
            thread.join(_CLOSE_SECONDS)

    def _take(self, stop: threading.Event) -> _Member | None:
        deadline = time.monotonic() + _START_SECONDS
        with self._changed:
            while not (self._ready or stop.is_set() or self._failure) and time.monotonic() < deadline:
                self._changed.wait(POLL_SECONDS)
            if stop.is_set() or not self._ready:
                return None
            member = min(self._ready, key=lambda ready: (ready.busy + 1) / ready.cpus)
            member.busy += 1
            return member

    def _recruit(self) -> None:
        """Nodes come and go, and a head node that is to run nothing has no CPU."""
        while not self._closing.is_set():
            with suppress(RayError, ConnectionError):
                listed = ray.nodes()  # type: ignore[no-untyped-call]
                nodes = [node for node in listed if node["Alive"] and node["Resources"].get("CPU")]
                with self._changed:
                    for node in nodes:
                        self._enlist(node["NodeID"], node["Resources"]["CPU"])
            self._closing.wait(_ROSTER_SECONDS)

    def _enlist(self, node: str, cpus: float) -> None:
        if node not in self._members and self._failed_starts[node] < _MOST_FAILED_STARTS:
            member = self._members[node] = _Member(node, cpus, self._context, self._jobs)
            self._threads.append(threading.Thread(target=self._keep, args=(node, member), daemon=True))
            self._threads[-1].start()

    def _keep(self, node: str, member: _Member) -> None:
        """A worker's whole life."""
        try:
            failure = self._start(node, member)
            with self._changed:
                self._ready += [] if failure else [member]
                self._failed_starts[node] += bool(failure)
                if all(self._failed_starts[known] >= _MOST_FAILED_STARTS for known in self._members):
                    self._failure = failure
                self._changed.notify_all()
            if not failure:
                member.serve()
        finally:
            self._stand_down(member)
            member.host.close()
            ray.kill(member.actor)
            with self._changed:
                del self._members[node]
                self._changed.notify_all()

    def _start(self, node: str, member: _Member) -> RsisError | None:
        context = self._context
        # Two nodes may share a Docker engine, and each clears away the containers with its own label.
        owner = f"{context.owner}-{node[:8]}"
        setup = WorkerSetup(
            __version__,
            context.plan,
            context.passed,
            context.models.keys(),
            context.root,
            context.hidden,
            owner,
        )
        try:
            failure: RsisError | None = member.get(member.actor.start.remote(setup), _START_SECONDS)
        except RayError as error:
            return Stopped("infra", f"a Ray worker could not start: {_cause(error)}", _HINT)
        return failure

    def _stand_down(self, member: _Member) -> None:
        with self._changed:
            self._ready = [ready for ready in self._ready if ready is not member]


def _awaited(performing: Any, member: _Member, stop: threading.Event) -> TrialResult | RsisError:
    while not stop.is_set():
        if member.hangs:
            raise GetTimeoutError(_HANGS)
        with suppress(GetTimeoutError):
            return ray.get(performing, timeout=4 * POLL_SECONDS)  # type: ignore[no-any-return]
    member.actor.interrupt.remote()
    return ray.get(performing, timeout=_CLOSE_SECONDS)  # type: ignore[no-any-return]


def _ended(result: TrialResult, stop: threading.Event, fault: str) -> TrialResult:
    if stop.is_set():
        result.ending = "interrupted"
    else:
        result.faults.append(Fault("sandbox", fault))
    return result


def _cause(error: Exception) -> str:
    return last_line(str(error)).strip()[:200]
