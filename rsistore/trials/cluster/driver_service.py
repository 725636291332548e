"""What the driver does for one worker: it serves objects, holds its reservations and takes in its files."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from rsistore.errors import Damaged
from rsistore.gateway.meter import CallCost, Meter, Role
from rsistore.records.base import Kind, encode
from rsistore.records.snapshots import File, Mode, Tree
from rsistore.store.scratch import remove_folder
from rsistore.store.snapshots import ObjectSource
from rsistore.trials.base import TrialResult
from rsistore.trials.cluster.channel import PIECE_BYTES
from rsistore.trials.machine import MachineWatch, Pause


class DriverService:
    """One thread calls it."""

    def __init__(self, source: ObjectSource, meter: Meter, machine: MachineWatch) -> None:
        self._source, self._meter, self._machine = source, meter, machine
        self._streams: dict[str, Iterator[bytes]] = {}
        self._reservations: set[str] = set()
        self.folders: dict[str, Path] = {}  # where the output files of each trial in flight go
        self.keepers: dict[str, Callable[[TrialResult], None]] = {}  # what stores its output

    def piece(self, object_id: str, kind: Kind, is_first: bool) -> tuple[bytes, bool]:
        """The next piece of a blob or a tree, and whether it is the last."""
        if kind == Kind.TREE:
            return encode(self._source.get(object_id, Tree)), True
        if is_first:
            self._streams[object_id] = self._source.stream(object_id)
        data = bytearray()
        for chunk in self._streams[object_id]:
            data += chunk
            if len(data) >= PIECE_BYTES:
                return bytes(data), False
        del self._streams[object_id]
        return bytes(data), True

    def write(self, ticket: str, name: str, mode: Mode, data: bytes) -> None:
        if Tree({name: File("0" * 64, mode, 0)}).unsafe_paths():
            raise Damaged("unsafe_path", f"a worker sent the unsafe path {name!r}", "check the cluster")
        path = self.folders[ticket] / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(data)
        path.chmod(0o755 if mode == "executable" else 0o644)

    def keep(self, ticket: str, result: TrialResult) -> None:
        """Store an output before it is graded. Its files are sent again afterwards, with the verifier's."""
        folder = self.folders[ticket]
        self.keepers[ticket](replace(result, files=folder))
        remove_folder(folder)
        folder.mkdir(0o700)

    def pause_within(self, seconds: float) -> Pause | None:
        """While the driver is paused, no model call on a worker can be paid for."""
        return self._machine.pause_within(seconds)

    def reserve(self, role: Role, worst_case: CallCost) -> str | None:
        if reservation := self._meter.reserve(role, worst_case):
            self._reservations.add(reservation)
        return reservation

    def settle(self, reservation: str, actual: CallCost | None) -> None:
        self._reservations.remove(reservation)
        self._meter.settle(reservation, actual)

    def close(self) -> None:
        """The calls of a lost worker count at their worst case, and no other call waits for them."""
        for reservation in list(self._reservations):
            self.settle(reservation, None)
