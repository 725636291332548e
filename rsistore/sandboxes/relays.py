"""The ways out of a `bwrap` sandbox and into it: the host has sockets on the sandbox's own loopback."""

import contextlib
import json
import resource
import selectors
import socket
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from threading import Lock, Thread
from typing import NamedTuple

from rsistore.sandboxes.base import Address, Command
from rsistore.sandboxes.supervisor_pool import start_program

_PORT_OPENER = Path(__file__).with_name("port_opener.py")
_CHUNK = 65536
_MOST_CONNECTIONS = 256
_DESCRIPTORS = 65536  # a connection takes three, and the usual limit is 1,024
_PROBE_SECONDS = 0.02

_Connect = Callable[[], socket.socket]
_Routes = dict[socket.socket, _Connect]  # where each listener's connections go


class _NotListening(Exception):
    """An environment has not started yet, is busy or has ended. That is no fault of the relay."""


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

    def open(self, command: Command) -> Relay:
        (ours, theirs), faults = socket.socketpair(), list[str]()
        Thread(target=self._serve, args=(command, ours, faults), name="access", daemon=True).start()
        return Relay(theirs, faults)

    def close(self) -> None:
        if self._port_opener:
            (line, process), self._port_opener = self._port_opener, None
            line.close()
            process.wait()

    def _serve(self, command: Command, line: socket.socket, faults: list[str]) -> None:
        with line, line.makefile("rb") as status, contextlib.ExitStack() as stack:
            what = " or the ".join(command.reachable) or "server's port"
            try:
                if not (first := status.readline()):
                    return
                pid, routes = json.loads(first)["child-pid"], _Routes()
                for address in command.reachable.values():
                    listener = stack.enter_context(self._socket_beside("{} {} {}".format(pid, *address)))
                    connect = (
                        _connect_to_environment
                        if address == command.environment
                        else socket.create_connection
                    )
                    routes[listener] = partial(connect, address)
                line.sendall(b"\n")
                served = command.service.address if command.service else None
                awaited = (served, partial(self._connect_beside, pid, served)) if served else None
                _relay(routes, awaited, line, faults)
            except OSError as error:  # noted before anything closes, which is what ends the command
                faults.append(f"the {what} could not be brought into the sandbox: {error}")

    def _connect_beside(self, pid: int, address: Address) -> socket.socket:
        with contextlib.ExitStack() as unless_connected:
            try:
                (inner := unless_connected.enter_context(self._socket_beside(str(pid)))).connect(address)
            except OSError as error:  # the sandbox may have ended
                raise _NotListening from error
            unless_connected.pop_all()
            return inner

    def _socket_beside(self, request: str) -> socket.socket:
        reply, theirs = socket.socketpair()
        with reply:
            with theirs, self._lock:
                if not self._port_opener or self._port_opener[1].poll() is not None:
                    self.close()
                    self._port_opener = start_program(str(_PORT_OPENER), socket.SOCK_SEQPACKET)
                socket.send_fds(self._port_opener[0], [request.encode()], [theirs.fileno()])
            text, descriptors, _, _ = socket.recv_fds(reply, 1024, 1)
        if not descriptors:
            raise OSError(text.decode() or "the process that does that was lost")
        return socket.socket(fileno=descriptors[0])


def _relay(
    routes: _Routes, awaited: tuple[Address, _Connect] | None, until: socket.socket, faults: list[str]
) -> None:
    """`awaited` is a server in the sandbox. It gets a route from the host as soon as it listens."""
    ends: set[socket.socket] = set()
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(_cut, ends)
        selector = cleanup.enter_context(selectors.PollSelector())
        selector.register(until, selectors.EVENT_READ)
        for listener in routes:
            selector.register(listener, selectors.EVENT_READ, listener)
        while all(ready := [key.data for key, _ in selector.select(_PROBE_SECONDS if awaited else None)]):
            for listener in ready:
                caller, _ = listener.accept()
                if len(ends) >= 2 * _MOST_CONNECTIONS:
                    caller.close()
                    continue
                ends.add(caller)
                Thread(target=_join, args=(caller, routes[listener], ends, faults), daemon=True).start()
            if awaited and _accepts(awaited[1]):
                listener = cleanup.enter_context(socket.create_server(awaited[0], backlog=socket.SOMAXCONN))
                routes[listener], awaited = awaited[1], None
                selector.register(listener, selectors.EVENT_READ, listener)


def _connect_to_environment(address: Address) -> socket.socket:
    try:
        return socket.create_connection(address)
    except (ConnectionError, TimeoutError) as error:
        raise _NotListening from error


def _accepts(connect: _Connect) -> bool:
    with contextlib.suppress(_NotListening), connect():
        return True
    return False


def _cut(ends: set[socket.socket]) -> None:
    for end in ends.copy():
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


def _join(caller: socket.socket, connect: _Connect, ends: set[socket.socket], faults: list[str]) -> None:
    with caller:
        try:
            with connect() as server:
                ends.add(server)
                back = Thread(target=_pour, args=(server, caller), daemon=True)
                back.start()
                _pour(caller, server)
                back.join()
                ends.discard(server)
        except _NotListening:
            pass
        except OSError as error:
            faults.append(f"a connection could not be carried out of the sandbox: {error}")
        ends.discard(caller)


def _pour(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(_CHUNK):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
