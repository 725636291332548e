"""Trials on this machine."""

from concurrent.futures import Future, ThreadPoolExecutor
from threading import Event

from rsistore.trials.base import Executor, TrialResult, TrialSpec


class LocalRunner:
    def __init__(self, executor: Executor, jobs: int) -> None:
        self.jobs = jobs
        self._executor = executor
        self._threads = ThreadPoolExecutor(jobs, thread_name_prefix="trial")
        self._stop = Event()

    def submit(self, trial: TrialSpec) -> Future[TrialResult]:
        return self._threads.submit(self._executor.run_trial, trial, self._stop)

    def interrupt(self) -> None:
        self._stop.set()

    def close(self) -> None:
        self.interrupt()
        self._threads.shutdown()
        self._executor.close()
