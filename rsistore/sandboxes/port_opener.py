"""A small program that opens a socket inside a sandbox's network, and hands it out.

Only a process with one thread may join a user namespace, and it cannot leave again, so each request
gets a fork. A request is "PID HOST PORT" for a socket that listens there, or "PID" for one that can connect,
with a socket for the reply. The end of its input ends it.
It runs without context-packages, so it imports only from the standard library.
"""

import ctypes
import fcntl
import os
import signal
import socket

_NS_GET_USERNS = 0xB701
_IP_FREEBIND = 15
_setns = ctypes.CDLL(None, use_errno=True).setns


def _open(pid: str, host: str = "", port: str = "") -> socket.socket:
    network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
    # This gives the right to join the network. It may fail for root, who has that right already.
    _setns(fcntl.ioctl(network, _NS_GET_USERNS), 0)
    if _setns(network, 0):
        raise OSError(os.strerror(ctypes.get_errno()))
    if not port:
        return socket.socket()
    listener = socket.socket()
    listener.setsockopt(socket.IPPROTO_IP, _IP_FREEBIND, 1)  # bwrap may not have raised loopback yet
    listener.bind((host, int(port)))
    listener.listen(socket.SOMAXCONN)
    return listener


def _answer(request: bytes, reply: socket.socket) -> None:
    try:
        opened = _open(*request.decode().split())
        socket.send_fds(reply, [b"open"], [opened.fileno()])
    except OSError as error:
        reply.sendall(str(error).encode())


def _main() -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that the kernel reaps the forks
    line = socket.socket(fileno=0)
    while (message := socket.recv_fds(line, 1024, 1))[0]:
        with socket.socket(fileno=message[1][0]) as reply:
            if not os.fork():
                try:
                    _answer(message[0], reply)
                finally:
                    os._exit(0)


if __name__ == "__main__":
    _main()
