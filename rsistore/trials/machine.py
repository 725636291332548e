"""Evidence about the machine while a trial runs: whether rsistore was paused, and whether it lacked room."""

import errno
import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from rsistore.limits import GIB, KIB, MIB
from rsistore.store.scratch import folders_held_by

SHORTEST_PAUSE = 1.0  # seconds; a busy machine can keep a thread waiting for less
_TICK_SECONDS = 0.1
# Each holds for a large disk. For a small one it is the share of its size.
_LEAST_ROOM, _LEAST_SHARE = 64 * MIB, 1 / 16
_MOST_HELD, _MOST_SHARE = 1 * GIB, 1 / 2

NO_ROOM = "the disk of the temporary folder is full"
NO_DESCRIPTORS = "the limit on open files was reached"
FILE_SIZE = "the limit on a file's size was reached"
SHORTAGES = {
    errno.ENOSPC: NO_ROOM,
    errno.EDQUOT: NO_ROOM,
    errno.EMFILE: NO_DESCRIPTORS,
    errno.ENFILE: NO_DESCRIPTORS,
    errno.EFBIG: FILE_SIZE,
}


class Pause(NamedTuple):
    """For how long rsistore did not run, and how many seconds ago it went on."""

    seconds: float
    ago: float


@dataclass(eq=False)
class Conditions:
    """What the machine was like during one run of a command."""

    thread: int
    folders: tuple[Path, ...]  # the command's, besides the scratch folders that its thread holds
    shortage: str | None = None
    filled_disk: bool = False  # by its own files
    pause: Pause | None = None


class MachineWatch:
    """A thread that looks ten times a second. A gap between two looks is a pause, as after Ctrl-Z or sleep.

    `signalled` is set once rsistore is told to stop. On a Ray worker, `drivers_pause` asks the driver.
    """

    def __init__(
        self,
        signalled: threading.Event | None = None,
        drivers_pause: Callable[[float], Pause | None] = lambda seconds: None,
    ) -> None:
        self.signalled, self._drivers_pause = signalled or threading.Event(), drivers_pause
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._pauses: list[tuple[float, float]] = []  # from and to, by the wall clock, which runs in sleep
        self._stopped_seconds = 0.0  # the part of them that the monotonic clock counted
        self._looked = time.time(), time.monotonic(), time.process_time()
        self._watched: set[Conditions] = set()
        threading.Thread(target=self._watch, name="machine watch", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def clock(self) -> float:
        """Seconds, without those in which rsistore was paused."""
        return self._tick() - self._stopped_seconds

    def pause_within(self, seconds: float) -> Pause | None:
        """The pauses of the last so many seconds, taken together."""
        self._tick()
        now = time.time()
        if recent := [(start, end) for start, end in self._pauses if end > now - seconds]:
            return Pause(sum(end - max(start, now - seconds) for start, end in recent), now - recent[-1][1])
        return None

    @contextmanager
    def watching(self, *folders: Path) -> Iterator[Conditions]:
        """Use it on the thread that runs the command. The conditions are complete on leaving."""
        conditions, began = Conditions(threading.get_ident(), folders), time.time()
        self._watched.add(conditions)
        try:
            yield conditions
        finally:
            self._watched.remove(conditions)
        if (seconds := time.time() - began) >= SHORTEST_PAUSE:
            conditions.pause = self.pause_within(seconds) or self._drivers_pause(seconds)

    def _watch(self) -> None:
        while not self._closed.wait(_TICK_SECONDS):
            self._tick()
            if watched := list(self._watched):
                note_shortage(watched, by_writing=True)

    def _tick(self) -> float:
        with self._lock:
            last_wall, last_monotonic, last_cpu = self._looked
            wall, monotonic, cpu = self._looked = time.time(), time.monotonic(), time.process_time()
            # A function that keeps the interpreter to itself also leaves a gap, but it uses the CPU.
            if wall - last_wall >= SHORTEST_PAUSE and cpu - last_cpu < (wall - last_wall) / 10:
                self._pauses.append((last_wall, wall))
                self._stopped_seconds += monotonic - last_monotonic
            return monotonic


def shortage(*, by_writing: bool = False) -> str | None:
    """What the machine lacks now. A quota or a limit of this process shows only `by_writing`."""
    try:
        disk = os.statvfs(tempfile.gettempdir())
        if disk.f_bavail * disk.f_frsize < min(_LEAST_ROOM, disk.f_blocks * disk.f_frsize * _LEAST_SHARE):
            return NO_ROOM
        if by_writing:
            with tempfile.TemporaryFile() as probe:
                probe.write(bytes(4 * KIB))
    except OSError as error:
        return SHORTAGES.get(error.errno or 0)
    return None


def note_shortage(watched: Iterable[Conditions], *, by_writing: bool) -> None:
    if not (lack := shortage(by_writing=by_writing)):
        return
    for conditions in watched:
        if lack == NO_ROOM and not conditions.filled_disk:
            conditions.filled_disk = _holds_too_much(conditions)
        if conditions.shortage != NO_ROOM:
            conditions.shortage = lack


def _holds_too_much(conditions: Conditions) -> bool:
    held = 0
    for folder in (*conditions.folders, *folders_held_by(conditions.thread)):
        for parent, _, names in os.walk(folder):
            for name in names:
                with suppress(OSError):
                    held += os.lstat(os.path.join(parent, name)).st_blocks * 512
    with suppress(OSError):
        disk = os.statvfs(tempfile.gettempdir())
        return held >= min(_MOST_HELD, disk.f_blocks * disk.f_frsize * _MOST_SHARE)
    return False
