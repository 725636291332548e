"""Writing a small file so that a crash leaves all of it or none."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def sync_folder(folder: Path) -> None:
    fd = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def create_once(path: Path, data: bytes, mode: int = 0o600) -> bool:
    """Create `path`, by default for its owner only. If it exists, even through a race, it stays as it is."""
    with _draft(path, data, mode) as draft:
        try:
            os.link(draft, path)
        except FileExistsError:
            return False
    sync_folder(path.parent)
    return True


def replace_whole(path: Path, data: bytes) -> None:
    with _draft(path, data, 0o666) as draft:
        os.replace(draft, path)
    sync_folder(path.parent)


@contextmanager
def _draft(path: Path, data: bytes, mode: int) -> Iterator[Path]:
    """The bytes are synced before they get their name, or a power cut could leave the name without them."""
    draft = path.with_name(f".new-{os.urandom(8).hex()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        yield draft
    finally:
        draft.unlink(missing_ok=True)
