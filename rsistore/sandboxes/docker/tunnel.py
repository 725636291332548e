"""Carries many TCP connections over one stream, between a container's loopback and the host's.

Both ends run this code. The inner end runs it as a program, on its standard input and output,
once for each trial; it uses `_socket` and `_thread` because they load in a tenth of the time.
A frame is a connection's number, a length and that many bytes. An empty frame opens a connection, and
the next one ends its direction.
"""

import _socket
import _thread
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

CHUNK = 65536
READY = bytes(8)  # an empty frame for connection 0, which does not exist
_MOST_CONNECTIONS = 256
_PROBE_SECONDS = 0.02


class _Connection:
    def __init__(self, end: _socket.socket) -> None:
        self.end = end
        self.directions = {"in", "out"}


class Tunnel:
    """One end. `connect` opens a connection for a number that is new; the other end `accept`s."""

    def __init__(
        self, write: "Callable[[bytes], object]", connect: "Callable[[], _socket.socket] | None" = None
    ) -> None:
        self._write = write
        self._connect = connect
        self._connections: dict[int, _Connection] = {}
        self._writing = _thread.allocate_lock()
        self._newest = 0

    def accept(self, listener: _socket.socket) -> None:
        """Carries its connections until it is shut."""
        try:
            for number in range(1, 2**32):
                descriptor, _ = listener._accept()  # type: ignore[attr-defined]
                self._carry(number, _socket.socket(fileno=descriptor))
        except OSError:
            return

    def _carry(self, number: int, end: _socket.socket) -> None:
        end.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        self._connections[number] = connection = _Connection(end)
        if not self._connect:
            self._send(number, b"")  # some servers speak first
        _thread.start_new_thread(self._send_all, (number, connection))

    def serve(self, chunks: "Iterable[bytes]") -> None:
        """Delivers what the other end sends, until it stops or sends something that is no frame."""
        pending = b""
        try:
            for chunk in chunks:
                pending += chunk
                while len(pending) >= 8:
                    number, size = int.from_bytes(pending[:4]), int.from_bytes(pending[4:8])
                    if size > CHUNK:
                        return
                    if len(pending) < 8 + size:
                        break
                    self._deliver(number, pending[8 : 8 + size])
                    pending = pending[8 + size :]
        except OSError:
            return
        finally:
            for number, connection in list(self._connections.items()):
                _shut(connection.end, _socket.SHUT_RDWR)
                self._finish(number, connection, "in")

    def _deliver(self, number: int, data: bytes) -> None:
        if self._connect and number > self._newest:
            self._newest = number
            try:
                if len(self._connections) >= _MOST_CONNECTIONS:
                    raise ConnectionRefusedError
                self._carry(number, self._connect())
            except OSError:
                self._send(number, b"")
            return
        if not (connection := self._connections.get(number)):
            return
        try:
            connection.end.sendall(data)
        except OSError:
            _shut(connection.end, _socket.SHUT_RDWR)
        if not data:
            _shut(connection.end, _socket.SHUT_WR)
            self._finish(number, connection, "in")

    def _send_all(self, number: int, connection: _Connection) -> None:
        try:
            while (data := connection.end.recv(CHUNK)) and self._send(number, data):
                pass
        except OSError:
            _shut(connection.end, _socket.SHUT_RDWR)
        self._send(number, b"")
        self._finish(number, connection, "out")

    def _send(self, number: int, data: bytes) -> bool:
        try:
            with self._writing:
                self._write(number.to_bytes(4) + len(data).to_bytes(4) + data)
        except OSError:
            return False
        return True

    def _finish(self, number: int, connection: _Connection, direction: str) -> None:
        connection.directions.discard(direction)
        if not connection.directions:
            self._connections.pop(number, None)
            connection.end.close()


def _shut(end: _socket.socket, how: int) -> None:
    try:
        end.shutdown(how)
    except OSError:
        return


def _write_out(data: bytes) -> None:
    while data:
        data = data[os.write(1, data) :]


def _connect(address: tuple[str, int]) -> _socket.socket:
    end = _socket.socket()
    end.connect(address)
    return end


def _await_server(address: tuple[str, int]) -> None:
    while True:
        try:
            _connect(address).close()
        except OSError:
            time.sleep(_PROBE_SECONDS)
        else:
            return _write_out(READY)


def _main(role: str, host: str, port: str) -> None:
    """It says READY once it has started. If its role is to "connect", it says so again once it can."""
    address = host, int(port)
    if role == "connect":
        tunnel = Tunnel(_write_out, lambda: _connect(address))
        _write_out(READY)
        _thread.start_new_thread(_await_server, (address,))
    else:
        tunnel, listener = Tunnel(_write_out), _socket.socket()
        listener.bind(address)
        listener.listen(_MOST_CONNECTIONS)
        _write_out(READY)
        _thread.start_new_thread(tunnel.accept, (listener,))
    tunnel.serve(iter(lambda: os.read(0, CHUNK), b""))
    os._exit(0)


if __name__ == "__main__":
    _main(*sys.argv[1:])
