"""A container's standard streams, as the engine carries them on one socket."""

import contextlib
import selectors
import socket
import time
from collections.abc import Iterator
from threading import Event
from typing import Any

from rsistore import limits
from rsistore.records.trials import Ending
from rsistore.sandboxes.base import POLL_SECONDS

_STDOUT = 1
_CHUNK = 65536


def take_socket(attached: Any) -> socket.socket:
    """A plain socket in place of the SDK's wrapper, which keeps an HTTP response open."""
    with contextlib.closing(attached._response):
        line: socket.socket = attached._sock.dup()
    line.settimeout(None)
    return line


class _Frames:
    """Each frame is a stream's number, three zeros, a length and that many bytes."""

    def __init__(self) -> None:
        self._pending = b""

    def feed(self, chunk: bytes) -> Iterator[tuple[int, bytes]]:
        self._pending += chunk
        while len(self._pending) >= (end := 8 + int.from_bytes(self._pending[4:8])):
            frame, self._pending = self._pending[:end], self._pending[end:]
            yield frame[0], frame[8:]


def standard_output(line: socket.socket, stderr: bytearray) -> Iterator[bytes]:
    frames = _Frames()
    while chunk := line.recv(_CHUNK):
        for stream, data in frames.feed(chunk):
            if stream == _STDOUT:
                yield data
            else:
                stderr += data[: limits.KEPT_LOG_BYTES - len(stderr)]


def converse(
    line: socket.socket, stdin: bytes, deadline: float, stop: Event, most_stdout: int
) -> tuple[Ending | None, bytes, bytes]:
    """Sends `stdin` and collects the output. The ending is None if the streams ended by themselves."""
    frames, unsent = _Frames(), memoryview(stdin)
    stdout, stderr = bytearray(), bytearray()
    ending: Ending | None = None
    line.setblocking(False)
    with selectors.PollSelector() as selector:
        selector.register(line, selectors.EVENT_READ | selectors.EVENT_WRITE)
        while not (ending := "output_limit" if len(stdout) > most_stdout else cut_short(deadline, stop)):
            events = sum(ready for _, ready in selector.select(POLL_SECONDS))
            if events & selectors.EVENT_WRITE and not (unsent := _send_some(line, unsent)):
                selector.modify(line, selectors.EVENT_READ)
            if events & selectors.EVENT_READ:
                try:
                    chunk = line.recv(_CHUNK)
                except ConnectionResetError:  # closed with some of the input unread
                    chunk = b""
                if not chunk:
                    break
                for stream, data in frames.feed(chunk):
                    (stdout if stream == _STDOUT else stderr).extend(data)
                del stderr[: -limits.KEPT_LOG_BYTES]
    return ending, bytes(stdout[:most_stdout]), bytes(stderr)


def cut_short(deadline: float, stop: Event) -> Ending | None:
    if stop.is_set():
        return "interrupted"
    return "timeout" if time.monotonic() > deadline else None


def _send_some(line: socket.socket, unsent: memoryview) -> memoryview:
    try:
        if not (unsent := unsent[line.send(unsent[:_CHUNK]) :]):
            line.shutdown(socket.SHUT_WR)
    except BlockingIOError:
        pass
    except OSError:  # the command ended without reading
        return unsent[:0]
    return unsent
