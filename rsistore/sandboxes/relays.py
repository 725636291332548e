"""The way to the gateway from a `bwrap` sandbox: the host listens on the sandbox's own loopback."""

import contextlib
import json
import selectors
import socket
import subprocess
from pathlib import Path
from threading import Lock, Thread

from rsistore.sandboxes.base import Door
from rsistore.sandboxes.wardens import start_program

_DOORMAN = Path(__file__).with_name("doorman.py")
_CHUNK = 65536
_MOST_CONNECTIONS = 256


class Relays:
    def __init__(self) -> None:
        self._doorman: tuple[socket.socket, subprocess.Popen[bytes]] | None = None
        self._lock = Lock()

    def open(self, door: Door) -> socket.socket:
        """A line on which bwrap is to write its status. A line of text comes back: empty, or what failed.

        The relay ends when bwrap does, or when the line is closed.
        """
        ours, theirs = socket.socketpair()
        Thread(target=self._serve, args=(door, ours), name="door", daemon=True).start()
        return theirs

    def close(self) -> None:
        if self._doorman:
            (line, process), self._doorman = self._doorman, None
            line.close()
            process.wait()

    def _serve(self, door: Door, line: socket.socket) -> None:
        with line, line.makefile("rb") as status, contextlib.suppress(ConnectionError):
            try:
                listener = self._listen_beside(json.loads(status.readline())["child-pid"], door)
            except (OSError, ValueError) as error:
                line.sendall(f"the gateway could not be brought into the sandbox: {error}\n".encode())
                return
            with listener:
                line.sendall(b"\n")
                _relay(listener, door, until=line)

    def _listen_beside(self, pid: int, door: Door) -> socket.socket:
        reply, theirs = socket.socketpair()
        with reply:
            with theirs, self._lock:
                if not self._doorman or self._doorman[1].poll() is not None:
                    self.close()
                    self._doorman = start_program(str(_DOORMAN), socket.SOCK_SEQPACKET)
                request = f"{pid} {door.host} {door.port}".encode()
                socket.send_fds(self._doorman[0], [request], [theirs.fileno()])
            text, descriptors, _, _ = socket.recv_fds(reply, 1024, 1)
        if not descriptors:
            raise OSError(text.decode() or "the process that does that was lost")
        return socket.socket(fileno=descriptors[0])


def _relay(listener: socket.socket, door: Door, until: socket.socket) -> None:
    ends: set[socket.socket] = set()
    try:
        with selectors.PollSelector() as selector:
            for source in (listener, until):
                selector.register(source, selectors.EVENT_READ)
            while all(key.fileobj is listener for key, _ in selector.select()):
                inner, _ = listener.accept()
                if len(ends) >= 2 * _MOST_CONNECTIONS:
                    inner.close()
                    continue
                try:
                    outer = socket.create_connection(door[:2])
                except OSError:
                    inner.close()
                    continue
                ends |= {inner, outer}
                Thread(target=_join, args=(inner, outer, ends), daemon=True).start()
    finally:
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
