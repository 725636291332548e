"""The host's side of a tunnel to the gateway, and the command line of the other side."""

import socket
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from threading import Thread
from typing import Literal

from rsistore.sandboxes import tunnel
from rsistore.sandboxes.base import Door


def inner_end(python: str, door: Door, mode: Literal["background", "foreground"]) -> list[str]:
    """It listens at the gateway's own address, so that the door's variables hold inside too."""
    return [python, "-I", "-S", "-c", _source(), door.host, str(door.port), mode]


def start_outer_end(door: Door, line: socket.socket, chunks: Iterable[bytes]) -> None:
    """Serves until `chunks`, which come from `line`, run out; then closes `line`."""

    def serve() -> None:
        with line:
            tunnel.Tunnel(line.sendall, lambda: socket.create_connection(door[:2])).serve(chunks)

    Thread(target=serve, name="door", daemon=True).start()


@cache
def _source() -> str:
    return Path(tunnel.__file__).read_text("utf-8")
