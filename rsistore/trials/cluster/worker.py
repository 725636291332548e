"""A node's share of the trials. It runs them as the local runner does, in the plan's sandbox."""

import os
import threading
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from rsistore.errors import BadInput, Damaged, RsisError
from rsistore.gateway.meter import CallCost, Role
from rsistore.records.base import Kind, R, decode, hasher, short
from rsistore.records.plans import Plan
from rsistore.store.files import file_chunks
from rsistore.store.scratch import new_scratch_folder, remove_folder
from rsistore.trials.agent_version import check_agent
from rsistore.trials.base import TrialContext, TrialResult, TrialSpec, output_files
from rsistore.trials.blame import left_unreadable
from rsistore.trials.cluster.channel import DriverCall, DriverChannel
from rsistore.trials.executor import TrialExecutor
from rsistore.trials.machine import MachineWatch
from rsistore.trials.models import Models, trial_models
from rsistore.version import __version__


class WorkerSetup(NamedTuple):
    """What a worker is told of the driver's context."""

    version: str
    plan: Plan
    passed: Mapping[str, str]
    keys: Mapping[str, str]
    root: Path
    hidden: tuple[Path, ...]
    owner: str


class Worker:
    """A Ray actor, whose methods run on many threads. They return our errors, which Ray would wrap."""

    def __init__(self) -> None:
        self._line, self._stop = DriverChannel(), threading.Event()

    def start(self, setup: WorkerSetup) -> RsisError | None:
        if setup.version != __version__:
            message = f"a worker has rsistore {__version__}, and the driver has {setup.version}"
            return BadInput("cluster", message, "install the same version on every node")
        self._folder = new_scratch_folder("rsis-worker-")
        self._models = Models(_DriversMeter(self._line), {**os.environ, **setup.keys})
        source = _Fetched(self._line, self._folder)
        context = TrialContext(
            setup.plan,
            source,
            self._models,
            os.environ,
            setup.passed,
            setup.root,
            self._folder / "cache",
            setup.owner,
            setup.hidden,
            MachineWatch(self._stop, partial(self._line.call, "pause_within")),
        )
        try:
            for model in trial_models(setup.plan):
                self._models.gateway.check(model)
            self._executor = TrialExecutor(context)
            check_agent(self._executor.sandbox, setup.plan)
        except RsisError as error:
            return error
        return None

    def exchange(self, answers: dict[int, object]) -> list[DriverCall]:
        return self._line.exchange(answers)

    def run_trial(self, trial: TrialSpec, ticket: str, keeps_output: bool) -> TrialResult | RsisError:
        def keep(output: TrialResult) -> None:
            self._line.call("keep", ticket, self._with_files_sent(output, ticket))

        try:
            result = self._executor.run_trial(trial._replace(keep=keep if keeps_output else None), self._stop)
        except RsisError as error:
            return error
        try:
            return self._with_files_sent(result, ticket)
        finally:
            if result.files:
                remove_folder(result.files)

    def interrupt(self) -> None:
        self._stop.set()

    def close(self) -> None:
        self._executor.close()
        self._models.close()
        remove_folder(self._folder)

    def _with_files_sent(self, result: TrialResult, ticket: str) -> TrialResult:
        try:
            for name, found in output_files(result.files).items() if result.files else ():
                for chunk in file_chunks(found.path) if found.size else [b""]:
                    self._line.call("write", ticket, name, found.mode, chunk)
        except (BadInput, OSError) as error:
            if not left_unreadable(error):
                raise
            note = f"\nrsis: RSIS_OUTPUT was not kept: {error}".encode(errors="replace")
            return replace(result, stderr=result.stderr + note)
        return result


class _DriversMeter:
    def __init__(self, line: DriverChannel) -> None:
        self._line = line

    def reserve(self, role: Role, worst_case: CallCost) -> str | None:
        reservation: str | None = self._line.call("reserve", role, worst_case)
        return reservation

    def settle(self, reservation: str, actual: CallCost | None) -> None:
        self._line.call("settle", reservation, actual)


class _Fetched:
    """Each object comes from the driver once, and is checked against its id."""

    def __init__(self, line: DriverChannel, folder: Path) -> None:
        self._line, self._folder = line, folder
        self._locks: dict[str, threading.Lock] = {}
        self._decoded = lru_cache(16)(self._decode)

    def get(self, object_id: str, record_type: type[R]) -> R:
        record = self._decoded(object_id, record_type)
        assert isinstance(record, record_type)
        return record

    def read(self, object_id: str) -> bytes:
        return self._path(object_id, Kind.BLOB).read_bytes()

    def stream(self, object_id: str) -> Iterator[bytes]:
        return iter(file_chunks(self._path(object_id, Kind.BLOB)))

    def _decode(self, object_id: str, record_type: type[R]) -> R:
        return decode(self._path(object_id, record_type.kind).read_bytes(), record_type, object_id)

    def _path(self, object_id: str, kind: Kind) -> Path:
        path = self._folder / object_id
        with self._locks.setdefault(object_id, threading.Lock()):
            if not path.exists():
                self._fetch(object_id, kind, path.with_suffix(".part"))
                path.with_suffix(".part").rename(path)
        return path

    def _fetch(self, object_id: str, kind: Kind, path: Path) -> None:
        hashed, is_first, is_last = hasher(kind), True, False
        with path.open("wb") as file:
            while not is_last:
                piece, is_last = self._line.call("piece", object_id, kind, is_first)
                hashed.update(piece)
                file.write(piece)
                is_first = False
        if hashed.hexdigest() != object_id:
            raise Damaged(
                "hash", f"a worker was sent other bytes than {short(object_id)}", "check the cluster"
            )
