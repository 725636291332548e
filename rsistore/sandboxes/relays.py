"""The way to the gateway from a `bwrap` sandbox: the host listens on the sandbox's own loopback."""

import contextlib
import json
import resource
import selectors
import socket
import subprocess
from pathlib import Path
from threading import Lock, Thread
from typing import NamedTuple

from rsistore.sandboxes.base import GatewayAccess
from rsistore.sandboxes.supervisor_pool import start_program

_PORT_OPENER = Path(__file__).with_name("port_opener.py")
_CHUNK = 65536
_MOST_CONNECTIONS = 256
_DESCRIPTORS = 65536  # a connection takes three, and the usual limit is 1,024


class Relay(NamedTuple):
    """bwrap is to write its status on `line`, and an empty line comes back once the port is open.

    The relay ends when bwrap does, or when the line is closed.
    """

    line: socket.socket
    faults: list[str]


class Relays:
    def __init__(self) -> None:
        self._port_opener: tuple[socket.socket, subprocess.Popen[bytes]] | None = None
        self._lock = Lock()
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _DESCRIPTORS)), hard))

    def open(self, access: GatewayAccess) -> Relay:
        (ours, theirs), faults = socket.socketpair(), list[str]()
        Thread(target=self._serve, args=(access, ours, faults), name="access", daemon=True).start()
        return Relay(theirs, faults)

    def close(self) -> None:
        if self._port_opener:
            (line, process), self._port_opener = self._port_opener, None
            line.close()
            process.wait()

    def _serve(self, access: GatewayAccess, line: socket.socket, faults: list[str]) -> None:
        with line, line.makefile("rb") as status, contextlib.ExitStack() as stack:
            try:
                if first := status.readline():
                    listener = stack.enter_context(
                        self._listen_beside(json.loads(first)["child-pid"], access)
                    )
                    line.sendall(b"\n")
                    _relay(listener, access, line, stack)
            except OSError as error:  # noted before anything closes, which is what ends the command
                faults.append(f"the gateway could not be brought into the sandbox: {error}")

    def _listen_beside(self, pid: int, access: GatewayAccess) -> socket.socket:
        reply, theirs = socket.socketpair()
        with reply:
            with theirs, self._lock:
                if not self._port_opener or self._port_opener[1].poll() is not None:
                    self.close()
                    self._port_opener = start_program(str(_PORT_OPENER), socket.SOCK_SEQPACKET)
                request = f"{pid} {access.host} {access.port}".encode()
                socket.send_fds(self._port_opener[0], [request], [theirs.fileno()])
            text, descriptors, _, _ = socket.recv_fds(reply, 1024, 1)
        if not descriptors:
            raise OSError(text.decode() or "the process that does that was lost")
        return socket.socket(fileno=descriptors[0])


def _relay(
    listener: socket.socket, access: GatewayAccess, until: socket.socket, cleanup: contextlib.ExitStack
) -> None:
    ends: set[socket.socket] = set()
    cleanup.callback(_cut, ends)
    selector = cleanup.enter_context(selectors.PollSelector())
    for source in (listener, until):
        selector.register(source, selectors.EVENT_READ)
    while all(key.fileobj is listener for key, _ in selector.select()):
        inner, _ = listener.accept()
        if len(ends) >= 2 * _MOST_CONNECTIONS:
            inner.close()
            continue
        ends.add(inner)
        ends.add(outer := socket.create_connection(access[:2]))
        Thread(target=_join, args=(inner, outer, ends), daemon=True).start()


def _cut(ends: set[socket.socket]) -> None:
    for end in ends.copy():
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


def _join(inner: socket.socket, outer: socket.socket, ends: set[socket.socket]) -> None:
    with inner, outer:
        back = Thread(target=_pour, args=(outer, inner), daemon=True)
        back.start()
        _pour(inner, outer)
        back.join()
        ends -= {inner, outer}


def _pour(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(_CHUNK):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
