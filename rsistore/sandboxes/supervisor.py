"""A small program that runs commands one at a time, and leaves nothing of them alive.

It reads requests from the socket that is its standard input. The end of that input, which
a `kill -9` of its parent also brings about, interrupts the command. On Linux it adopts orphans,
so that neither `setsid` nor a double fork escapes; elsewhere it ends the command's process group.
It runs without context-packages, so it imports only from the standard library.
"""

import contextlib
import ctypes
import fcntl
import marshal
import os
import select
import signal
import socket
import sys
import time
from typing import Any

_PR_SET_CHILD_SUBREAPER = 36
_CHUNK = 65536
_MOST_DESCRIPTORS = 8


def send(line: socket.socket, message: Any, descriptors: tuple[int, ...] = ()) -> None:
    body = marshal.dumps(message)
    head = len(body).to_bytes(8)
    if descriptors:
        socket.send_fds(line, [head], descriptors)
        line.sendall(body)
    else:
        line.sendall(head + body)


def receive(line: socket.socket) -> tuple[Any, list[int]]:
    head, descriptors, _, _ = socket.recv_fds(line, 8, _MOST_DESCRIPTORS)
    if not head:
        raise EOFError
    body = bytearray()
    while missing := int.from_bytes(head) - len(body):
        if not (chunk := line.recv(missing)):
            raise EOFError
        body += chunk
    return marshal.loads(body), descriptors


class _Run:
    """One command, with its three standard streams."""

    def __init__(self, order: dict[str, Any], descriptors: list[int]) -> None:
        self.order = order
        self.unsent = memoryview(order["stdin"])
        self.stdout, self.stderr = bytearray(), bytearray()
        self.code: int | None = None
        (stdin, self.input), (output, stdout), (errors, stderr) = os.pipe(), os.pipe(), os.pipe()
        self.streams = {output: self.stdout, errors: self.stderr}
        ours = (self.input, output, errors)
        for descriptor in ours:
            os.set_blocking(descriptor, False)
        try:
            self.pid = _spawn(order, [stdin, stdout, stderr, *descriptors])
        except (OSError, ValueError):
            for descriptor in ours:
                os.close(descriptor)
            raise

    def watch(self, alarms: list[int], seconds: float) -> str:
        """The first alarm rings when a child dies, and any other interrupts."""
        deadline, (wakeup, *others) = time.monotonic() + seconds, alarms
        while self.code is None:
            if len(self.stdout) > self.order["stdout_limit"]:
                return "output_limit"
            if (left := deadline - time.monotonic()) <= 0:
                return "timeout"
            writing = [self.input] if self.input >= 0 else []
            ready, writable, _ = select.select([*alarms, *self.streams], writing, [], left)
            if writable:
                self._feed()
            for descriptor in self.streams.keys() & ready:
                self._read(descriptor)
            if wakeup in ready:
                os.read(wakeup, _CHUNK)
                self._reap()
            if set(others).intersection(ready) and self.code is None:
                return "interrupted"
        return "crashed" if self.code else "exited"

    def ask_to_end(self, wakeup: int) -> None:
        """For a program that has to clean up after itself."""
        if self.code is None and self.order["grace"]:
            os.kill(self.pid, signal.SIGTERM)
            self.watch([wakeup], self.order["grace"])

    def end(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        # Each generation that dies hands its children to this process.
        while self._reap():
            if not [pid for pid in _children(self.pid) if _kill(pid)]:
                break
            os.wait()
        for descriptor in list(self.streams):
            while self._read(descriptor):
                pass
        for descriptor in {*self.streams, self.input} - {-1}:
            os.close(descriptor)

    def _feed(self) -> None:
        try:
            self.unsent = self.unsent[os.write(self.input, self.unsent[:_CHUNK]) :]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self.unsent = self.unsent[:0]
        if not self.unsent:
            os.close(self.input)
            self.input = -1

    def _read(self, descriptor: int) -> bool:
        try:
            chunk = os.read(descriptor, _CHUNK)
        except BlockingIOError:
            return False
        self.streams[descriptor] += chunk
        del self.stderr[: -self.order["stderr_limit"]]
        if not chunk:
            del self.streams[descriptor]
            os.close(descriptor)
        return bool(chunk)

    def _reap(self) -> bool:
        """Collects the dead, and says whether any child lives."""
        try:
            while (dead := os.waitpid(-1, os.WNOHANG))[0]:
                if dead[0] == self.pid:
                    code = os.waitstatus_to_exitcode(dead[1])
                    self.code = code if code >= 0 else 128 - code  # as a shell reports a signal
        except ChildProcessError:
            return False
        return True


def _spawn(order: dict[str, Any], descriptors: list[int]) -> int:
    """The descriptors become the child's 0, 1, 2 and so on, and are closed here."""
    raised = [fcntl.fcntl(each, fcntl.F_DUPFD_CLOEXEC, len(descriptors)) for each in descriptors]
    try:
        os.chdir(order["folder"])
        return os.posix_spawn(
            order["argv"][0],
            order["argv"],
            order["env"],
            file_actions=[(os.POSIX_SPAWN_DUP2, each, number) for number, each in enumerate(raised)],
            setpgroup=0,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT),
        )
    finally:
        os.chdir("/")
        for descriptor in descriptors + raised:
            os.close(descriptor)


def _children(command: int) -> list[int]:
    if sys.platform != "linux":
        return [command]
    # Not every kernel has this file, and it can miss a child while others die. Then all are looked at.
    with contextlib.suppress(OSError), open(f"/proc/self/task/{os.getpid()}/children", "rb", 0) as listed:
        if children := [int(pid) for pid in listed.read().split()]:
            return children
    children = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb", 0) as stat:
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                children.append(int(name))
    return children


def _kill(pid: int) -> bool:
    try:
        os.kill(pid, signal.SIGKILL)
    except OSError:  # it became another user, through sudo perhaps
        return False
    return True


def _obey(line: socket.socket, wakeup: int) -> None:
    order, descriptors = receive(line)
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    try:
        run = _Run(order, descriptors)
    except (OSError, ValueError) as error:
        send(line, str(error))
        return
    try:
        send(line, run.pid)
        ending = run.watch([wakeup, line.fileno()], order["timeout"])
        code = run.code
        run.ask_to_end(wakeup)
    finally:
        run.end()
    if len(run.stdout) > order["stdout_limit"]:
        ending, code = "output_limit", None
    send(line, (ending, code, bytes(run.stdout[: order["stdout_limit"]]), bytes(run.stderr)))


def _main() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    wakeup, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    line = socket.socket(fileno=0)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            _obey(line, wakeup)


if __name__ == "__main__":
    _main()
