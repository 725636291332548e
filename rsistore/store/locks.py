"""One writer at a time. Readers take no lock."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rsistore.errors import BadInput, Refused

_QUEUE_SECONDS = 120
_POLL_SECONDS = 0.02


def has_posix() -> bool:
    try:
        import fcntl  # noqa: F401
    except ImportError:
        return False
    return True


def require_posix(what: str) -> None:
    if not has_posix():
        hint = "use Linux, macOS or WSL; here, `rsis verify`, `log`, `show` and `report` can read a bundle"
        raise BadInput("platform", f"{what} needs a POSIX system", hint)


@contextmanager
def write_lock(folder: Path, *, lengthy: bool) -> Iterator[None]:
    """Brief commands queue for their turn. Nobody queues behind a lengthy one, which runs trials."""
    require_posix("writing to a store")
    with ExitStack() as turn, ExitStack() as writing:
        turn.enter_context(_locked(folder / "turn.lock", _QUEUE_SECONDS))
        writing.enter_context(_locked(folder / "write.lock", 0))
        if lengthy:
            turn.close()
        yield


def is_running_trials(folder: Path) -> bool:
    """Whether a lengthy command has the lock. This takes its turn to look, so no writer is refused for it."""
    try:
        with (folder / "turn.lock").open("rb") as turn, (folder / "write.lock").open("rb") as writing:
            return _take(turn.fileno()) and not _take(writing.fileno())
    except (FileNotFoundError, NotADirectoryError):
        return False


@contextmanager
def _locked(path: Path, seconds: float) -> Iterator[None]:
    """The system frees it when its holder dies. To import filelock would add an eighth to every commit."""
    import fcntl

    fd, deadline = os.open(path, os.O_RDWR | os.O_CREAT, 0o666), time.monotonic() + seconds
    try:
        while not _take(fd):
            if time.monotonic() >= deadline:
                hint = "wait for it to end; `rsis status` and `rsis log` work meanwhile"
                raise Refused("in_use", "another rsis command is writing to this experiment", hint)
            time.sleep(_POLL_SECONDS)
        yield
    finally:
        fcntl.flock(fd, fcntl.LOCK_UN)  # a forked child may still have it open
        os.close(fd)


def _take(fd: int) -> bool:
    import fcntl

    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
