"""Starts programs on the host through supervisors, and keeps idle supervisors for the next time."""

import contextlib
import os
import selectors
import signal
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from rsistore import limits
from rsistore.sandboxes import supervisor
from rsistore.sandboxes.base import POLL_SECONDS, Exit, elapsed_ms

SUPERVISOR_LOST = "the process that watches the command was killed"

_OVERDUE_SECONDS = 10


def start_program(path: str, kind: int = socket.SOCK_STREAM) -> tuple[socket.socket, subprocess.Popen[bytes]]:
    """Starts one of rsistore's small programs. Returns the line to its standard input."""
    line, theirs = socket.socketpair(type=kind)
    with theirs:
        # In a session of its own, Ctrl-C reaches only its parent, which decides what to stop.
        return line, subprocess.Popen(
            [sys.executable, "-I", "-S", path],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={name: os.environ[name] for name in os.environ.keys() & {"LD_LIBRARY_PATH"}},
            start_new_session=True,
        )


class _Supervisor:
    def __init__(self) -> None:
        self.line, self.process = start_program(supervisor.__file__)

    def polls(self) -> Iterator[None]:
        """Yields now and then, until there is a message. A supervisor that was stopped is made to go on."""
        with selectors.PollSelector() as selector:
            selector.register(self.line, selectors.EVENT_READ)
            while not selector.select(POLL_SECONDS):
                self.process.send_signal(signal.SIGCONT)
                yield

    def wait(self, should_stop: Callable[[], bool], command: int, seconds: float) -> bool:
        """Waits for the report, which is due in `seconds`, and says whether it came unasked."""
        unasked = True
        for number, _ in enumerate(self.polls()):
            if unasked and should_stop():
                self.line.shutdown(socket.SHUT_WR)
                unasked = False
            # Counted in polls, of which there are none while this process is stopped.
            if number * POLL_SECONDS > seconds + _OVERDUE_SECONDS:
                signal_group(command)
        return unasked

    def dismiss(self) -> None:
        self.line.close()
        self.process.send_signal(signal.SIGCONT)
        self.process.wait()


def signal_group(leader: int, number: int = signal.SIGKILL) -> None:
    with contextlib.suppress(OSError):
        os.killpg(leader, number)


class SupervisorPool:
    """There are as many supervisors as there were calls of `run` at one time."""

    def __init__(self) -> None:
        self._idle: list[_Supervisor] = []

    def run(
        self,
        argv: Sequence[str],
        *,
        folder: Path,
        env: Mapping[str, str],
        timeout: float,
        should_stop: Callable[[], bool],
        stdin: bytes = b"",
        descriptors: tuple[int, ...] = (),
        grace: float = 0,
        started_as: Callable[[int], object] = bool,
    ) -> Exit:
        """`argv[0]` is a path. The program inherits `descriptors` as its 3, 4 and so on.

        With `grace`, one that is cut short first gets SIGTERM, and that many seconds to end by itself.
        `started_as` is given the id of its process, which leads a group.
        """
        started = time.monotonic()
        if should_stop():
            return Exit("interrupted", None, b"", b"", 0)
        order = {
            "argv": [os.fsencode(word) for word in argv],
            "folder": os.fsencode(folder.absolute()),
            "env": {os.fsencode(name): os.fsencode(value) for name, value in env.items()},
            "timeout": float(timeout),
            "grace": float(grace),
            "stdin": stdin,
            "stdout_limit": limits.OUTPUT_BYTES,
            "stderr_limit": limits.KEPT_LOG_BYTES,
        }
        keeper, pid, reusable = None, None, False
        try:
            keeper = self._take()
            supervisor.send(keeper.line, order, descriptors)
            deque(keeper.polls(), 0)
            pid, _ = supervisor.receive(keeper.line)
            if isinstance(pid, str):
                return Exit.failed(f"the command could not be started: {pid}", started)
            started_as(pid)
            unasked = keeper.wait(should_stop, pid, timeout + grace)
            (ending, code, stdout, stderr), _ = supervisor.receive(keeper.line)
            reusable = unasked
            return Exit(ending, code, stdout, stderr, elapsed_ms(started))
        except (EOFError, OSError) as error:
            if isinstance(pid, int):
                signal_group(pid)
            if keeper is None:
                return Exit.failed(f"the command could not be started: {error}", started)
            return Exit.failed(SUPERVISOR_LOST, started)
        finally:
            if keeper and reusable:
                self._idle.append(keeper)
            elif keeper:
                keeper.dismiss()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().dismiss()

    def _take(self) -> _Supervisor:
        with contextlib.suppress(IndexError):
            while (keeper := self._idle.pop()).process.poll() is not None:
                keeper.dismiss()
            return keeper
        return _Supervisor()
