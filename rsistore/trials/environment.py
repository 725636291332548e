"""A suite's environment: a server that runs beside one trial, and whose final state the verifier gets."""

import random
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from errno import EADDRINUSE
from pathlib import Path
from shlex import quote
from threading import Event

from rsistore import limits
from rsistore.errors import BadInput
from rsistore.records.settings import LARGEST
from rsistore.records.snapshots import Tree
from rsistore.sandboxes.base import LOOPBACK, Address, Command, Exit, ListeningCommand
from rsistore.store.folders import Selection, find_files
from rsistore.store.scratch import new_scratch_folder, remove_folder
from rsistore.store.snapshots import check_out
from rsistore.trials import blame
from rsistore.trials.base import EnvironmentResult
from rsistore.trials.models import model_named
from rsistore.trials.running import RunningTrial

GRACE_SECONDS = 10  # from SIGTERM to its end

_PORTS = range(20_000, 32_768)  # below those that the system hands out by itself
_PORT_TRIES = 100
_PROBE_SECONDS = 0.01
_TERMINATED = 143  # the exit code after SIGTERM
_LOG_LINES, _LOG_CHARACTERS = 3, 400
# Both shells outlast SIGTERM, since the sandbox ends all else with them. The outer one prints whether the
# signal came while the program still ran. The program's two streams make one log.
_WRAPPER = """trap 'asked=1' TERM; /bin/sh -c {} >&2; code=$?; printf %s "$asked"; exit $code"""


class _EnvironmentFailed(Exception):
    """Its text follows "the environment", and holds no task content."""


def run_beside_environment(trial: RunningTrial, run_harness: Callable[[Address], None]) -> None:
    """Start the suite's environment, run the harness once it listens, end it, and keep its state."""
    context, result, pinned = trial.context, trial.result, trial.suite.environment
    assert pinned
    session = state = failure = None
    with ExitStack() as stack:
        stack.callback(remove_folder, scratch := new_scratch_folder("rsis-environment-"))
        check_out(context.source, context.source.get(pinned.tree, Tree), scratch / "program")
        (scratch / "state").mkdir()
        service = ListeningCommand(stack.enter_context(_free_address()))
        command = Command(
            _WRAPPER.format(quote(f"trap wait TERM; {pinned.settings.run}")),
            scratch / "program",
            2 * LARGEST,  # it ends with the trial
            trial.case(),
            trial.variables | {"HOST": LOOPBACK, "PORT": str(service.address[1]), "PYTHONUNBUFFERED": "1"},
            state=scratch / "state",
            service=service,
        )
        if model := model_named(None, context.plan.model):
            session, access = context.models.open(model, "environment", others=context.plan.roles)
            stack.enter_context(closing(session))
            command = replace(command, access=access)
        kill = Event()
        server = stack.enter_context(ThreadPoolExecutor(1)).submit(trial.sandbox.execute, command, kill)
        stack.callback(kill.set)
        try:
            if _await_listening(server, service, float(pinned.settings.timeout), trial.stop):
                run_harness(service.address)
            if result.ending == "interrupted" or (result.ending == "not_run" and not result.faults):
                result.ending = "interrupted"
            else:
                _end(server, service, kill)
                state = _read_state(scratch / "state")
        except _EnvironmentFailed as failed:
            failure = str(failed)
    calls = session.close() if session else None
    usage = calls.usage if calls and calls.usage.calls else None
    result.environment = EnvironmentResult(state, server.result().stderr, usage)
    blame.note_environment(result, failure, calls, float(context.plan.harness.timeout))


def end_of_log(log: str) -> str:
    """On one line, for a message."""
    return " ".join(" ".join(log.strip().splitlines()[-_LOG_LINES:]).split())[-_LOG_CHARACTERS:]


@contextmanager
def _free_address() -> Iterator[Address]:
    """Until the program binds it, the UDP port of that number keeps other trials from choosing it."""
    for port in random.SystemRandom().sample(_PORTS, _PORT_TRIES):
        with socket.socket(type=socket.SOCK_DGRAM) as claim:
            try:
                claim.bind((LOOPBACK, port))
                with socket.socket() as probe:
                    probe.bind((LOOPBACK, port))
            except OSError:
                continue
            yield LOOPBACK, port
            return
    raise OSError(EADDRINUSE, "no port is free for the environment")


def _await_listening(server: Future[Exit], service: ListeningCommand, timeout: float, stop: Event) -> bool:
    """False if the trial was interrupted."""
    deadline = time.monotonic() + timeout
    while not _listens(service.address):
        if stop.is_set():
            return False
        if wait([server], _PROBE_SECONDS).done:
            raise _ended(server.result(), "before it listened")
        if time.monotonic() > deadline:
            raise _EnvironmentFailed(f"did not listen on {LOOPBACK} at $PORT within {timeout:g} s")
    return True


def _listens(address: Address) -> bool:
    with suppress(ConnectionError, TimeoutError), socket.create_connection(address, timeout=1):
        return True
    return False


def _end(server: Future[Exit], service: ListeningCommand, kill: Event) -> None:
    """A plugin's sandbox may have no way to send SIGTERM."""
    if not server.done():
        service.terminate() if service.terminate else kill.set()
    if not wait([server], GRACE_SECONDS).done:
        raise _EnvironmentFailed(f"did not end within {GRACE_SECONDS} s of SIGTERM")
    if (ended := server.result()).ending == "interrupted" and kill.is_set():
        return
    if not ended.stdout:
        raise _ended(ended, "before the trial was over")
    if ended.code not in (0, _TERMINATED):
        raise _ended(ended, "after SIGTERM")


def _ended(ended: Exit, when: str) -> _EnvironmentFailed:
    if ended.fault:
        return _EnvironmentFailed(f"could not run: {ended.fault}")
    return _EnvironmentFailed(f"exited with {ended.code} {when}")


def _read_state(folder: Path) -> dict[str, bytes]:
    kept = Selection(max_files=limits.STATE_FILES, max_bytes=limits.STATE_BYTES, skip_links=True)
    try:
        if folder.is_symlink() or not folder.is_dir():
            raise _EnvironmentFailed("removed the folder RSIS_STATE")
        return {path: found.path.read_bytes() for path, found in find_files(folder, kept).items()}
    except (BadInput, OSError) as error:
        if not blame.left_unreadable(error):
            raise
        limit = f"over {limits.STATE_FILES:,} files or {limits.size_text(limits.STATE_BYTES)}"
        is_large = isinstance(error, BadInput) and error.kind == "limit"
        raise _EnvironmentFailed(
            f"left a state {f'of {limit}' if is_large else 'that cannot be read'}"
        ) from None
