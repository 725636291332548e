"""Folders that last for one trial or one command."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def scratch_folder(prefix: str = "rsis-") -> Iterator[Path]:
    import tempfile

    folder = Path(tempfile.mkdtemp(prefix=prefix))
    try:
        yield folder
    finally:
        remove_folder(folder)


def remove_folder(folder: Path) -> None:
    """Delete it, even if what ran in it took away its own permissions."""
    with suppress(OSError):
        os.rmdir(folder)  # most are empty, and this takes half the time
        return
    import shutil

    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        if folder.is_dir() and not folder.is_symlink():
            folder.chmod(0o700)
            for parent, children, _ in os.walk(folder):
                for child in (Path(parent, name) for name in children):
                    if not child.is_symlink() and child.lstat().st_uid == os.geteuid():
                        child.chmod(0o700)
            shutil.rmtree(folder, ignore_errors=True)
