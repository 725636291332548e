"""Joins an address on a container's loopback with the host's, whatever its image and its network.

A second container shares the first one's network and runs the inner end of a tunnel. On Linux it
has no files but the host's Python, so nothing is downloaded; elsewhere it is a small Python image.
"""

import contextlib
import io
import socket
import sys
import tarfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from threading import Lock, Thread

import docker
from docker.types import Mount

from rsistore.errors import last_line
from rsistore.sandboxes import mounts
from rsistore.sandboxes.base import Address
from rsistore.sandboxes.docker import images, streams, tunnel
from rsistore.sandboxes.docker.containers import attached
from rsistore.sandboxes.docker.engine import SandboxFault

PYTHON_IMAGE = None if sys.platform == "linux" else "python:3.13-alpine"
_EMPTY_IMAGE = "rsistore-empty"

_OuterEnd = Callable[[Address, socket.socket, Iterator[bytes]], None]


class Sidecars:
    def __init__(
        self, api: docker.APIClient, labels: dict[str, str], python_image: str | None = PYTHON_IMAGE
    ) -> None:
        self._api = api
        self._labels = labels
        self._python_image = python_image
        self._image: str | None = None
        self._finding = Lock()
        self._source = Path(tunnel.__file__).read_text("utf-8")

    def bring_in(self, container: str, what: str, address: Address) -> AbstractContextManager[None]:
        """The container reaches a server of the host at its own address, so that its variables hold."""
        failure = f"the {what} could not be brought into the container"
        return self._tunnel(container, "listen", address, _to_host, failure)

    def bring_out(self, container: str, address: Address) -> AbstractContextManager[None]:
        """The host reaches a server of the container, from the moment that it listens."""
        return self._tunnel(container, "connect", address, _to_container, "its port could not be opened")

    @contextlib.contextmanager
    def _tunnel(
        self, container: str, role: str, address: Address, outer_end: _OuterEnd, failure: str
    ) -> Iterator[None]:
        python, shown = "python3", []
        if not self._python_image:
            python, installation = mounts.own_python()
            shown = mounts.outermost([*mounts.system(), *installation])
        inner_end = [python, "-I", "-S", "-c", self._source, role, *map(str, address)]
        options = {"entrypoint": inner_end, "labels": self._labels}
        host = {
            "network_mode": f"container:{container}",
            "mounts": [Mount(str(path), str(path), type="bind", read_only=True) for path in shown],
            "cap_add": ["DAC_OVERRIDE"],  # to read a Python that lives in a private home folder
            "cap_drop": ["ALL"],
        }
        with attached(self._api, self._find_image(), options, host, read=True) as (_, line):
            ours, errors = line.dup(), bytearray()
            chunks = streams.standard_output(ours, errors)
            ours.settimeout(60)
            if next(chunks, None) != tunnel.READY:
                ours.close()
                cause = last_line(errors.decode(errors="replace"))
                raise SandboxFault(f"{failure}: {cause}")
            ours.settimeout(None)
            Thread(target=outer_end, args=(address, ours, chunks), name="access", daemon=True).start()
            yield

    def _find_image(self) -> str:
        with self._finding:
            if self._python_image and not self._image:
                self._image = images.find_or_pull(self._api, self._python_image)
            elif not self._image:
                if not images.find(self._api, _EMPTY_IMAGE):
                    archive = io.BytesIO()
                    tarfile.open(fileobj=archive, mode="w").close()
                    self._api.import_image_from_data(archive.getvalue(), repository=_EMPTY_IMAGE)
                self._image = _EMPTY_IMAGE
            return self._image


def _to_container(address: Address, line: socket.socket, chunks: Iterator[bytes]) -> None:
    with line, contextlib.suppress(OSError):
        if next(chunks, None) == tunnel.READY:
            with socket.create_server(address, backlog=socket.SOMAXCONN) as listener:
                end = tunnel.Tunnel(line.sendall)
                Thread(target=end.accept, args=(listener,), daemon=True).start()
                end.serve(chunks)
                listener.shutdown(socket.SHUT_RDWR)


def _to_host(address: Address, line: socket.socket, chunks: Iterator[bytes]) -> None:
    with line:
        tunnel.Tunnel(line.sendall, lambda: socket.create_connection(address)).serve(chunks)
