"""Trials on this machine."""

from concurrent.futures import Future, ThreadPoolExecutor
from threading import Event

from rsistore.trials.base import Performer, Result, Trial


class LocalRunner:
    def __init__(self, performer: Performer, jobs: int) -> None:
        self.jobs = jobs
        self._performer = performer
        self._threads = ThreadPoolExecutor(jobs, thread_name_prefix="trial")
        self._stop = Event()

    def submit(self, trial: Trial) -> Future[Result]:
        return self._threads.submit(self._performer.perform, trial, self._stop)

    def interrupt(self) -> None:
        self._stop.set()

    def close(self) -> None:
        self.interrupt()
        self._threads.shutdown()
        self._performer.close()
