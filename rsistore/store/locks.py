"""One writer at a time. Readers take no lock."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rsistore.errors import Refused

_QUEUE_SECONDS = 120


@contextmanager
def write_lock(folder: Path, *, lengthy: bool) -> Iterator[None]:
    """Brief commands queue for their turn. Nobody queues behind a lengthy one, which runs trials."""
    from filelock import FileLock, Timeout

    turn = FileLock(folder / "turn.lock", timeout=_QUEUE_SECONDS)
    with ExitStack() as held:
        try:
            held.enter_context(turn)
            held.enter_context(FileLock(folder / "write.lock", timeout=0))
        except Timeout:
            raise Refused(
                "in_use",
                "another rsis command is writing to this experiment",
                "wait for it to end; `rsis status` and `rsis log` work meanwhile",
            ) from None
        if lengthy:
            turn.release()
        yield
