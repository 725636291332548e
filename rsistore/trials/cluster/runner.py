"""The Ray runner: on this machine, or on the cluster at an address."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, redirect_stdout
from typing import Any
from unittest import mock

from rsistore.errors import BadInput, Stopped
from rsistore.trials.base import TrialContext
from rsistore.trials.local import LocalRunner

_ON_THIS_MACHINE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this keeps every port on loopback
}
_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}


class RayRunner(LocalRunner):
    """Each local thread waits for one trial on a worker."""

    def __init__(self, address: str | None, context: TrialContext, jobs: int) -> None:
        with ExitStack() as stack:
            stack.enter_context(redirect_stdout(sys.stderr))  # Ray prints there when it loses a node
            stack.enter_context(_connected(address))
            from rsistore.trials.cluster.pool import WorkerPool

            with ExitStack() as starting:
                pool = starting.enter_context(closing(WorkerPool(context, jobs)))
                pool.wait_for_workers()
                starting.pop_all()
            self._connection = stack.pop_all()
        super().__init__(pool, jobs)

    def close(self) -> None:
        with self._connection:
            super().close()


def without_usage_process() -> AbstractContextManager[object]:
    """A new head starts a process that asks the clouds' metadata addresses where it is.

    It does so with the dashboard and usage statistics both off, and no setting stops it.
    """
    return mock.patch("ray._private.node.Node.start_api_server")


@contextmanager
def _connected(address: str | None) -> Iterator[None]:
    for name, value in (_QUIET if address else _QUIET | _ON_THIS_MACHINE).items():
        os.environ.setdefault(name, value)  # Ray reads them as it is imported
    try:
        import ray
    except ImportError:
        raise BadInput("missing_extra", "Ray is not installed", "install rsistore[ray]") from None
    if ray.is_initialized():  # by the program that called us, which will end it too
        yield
        return
    on_sigterm = signal.getsignal(signal.SIGTERM)
    options: dict[str, Any] = {} if address else {"include_dashboard": False}
    try:
        with without_usage_process():
            ray.init(address or "local", logging_level=logging.CRITICAL, log_to_driver=False, **options)
    except Exception as error:  # Ray raises a bare one if its node does not start
        what = f"cannot reach Ray at {address}" if address else "Ray did not start"
        hint = "check the address, and that the cluster is up" if address else "see its logs, or try again"
        raise Stopped("infra", f"{what}: {str(error).strip()[:300]}", hint) from error
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_sigterm)  # Ray's handler would exit in the middle of a write
    try:
        yield
    finally:
        ray.shutdown()
