"""Folders that last for one trial or one command.

They lie in one folder for each process, which it keeps locked. The system frees the lock when the
process dies, and by that a later command knows what a killed one left.
"""

import atexit
import os
import stat
import zlib
from _thread import allocate_lock, get_ident
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_roots: dict[tuple[int, str], Path] = {}  # by process and temporary folder
_making_root = allocate_lock()
_holders: dict[Path, int] = {}  # the thread that is within each `scratch_folder`


@contextmanager
def scratch_folder(prefix: str = "rsis-") -> Iterator[Path]:
    folder = new_scratch_folder(prefix)
    _holders[folder] = get_ident()
    try:
        yield folder
    finally:
        remove_folder(folder)
        del _holders[folder]


def folders_held_by(thread: int) -> list[Path]:
    return [folder for folder, holder in _holders.copy().items() if holder == thread]


def new_scratch_folder(prefix: str = "rsis-") -> Path:
    """For a caller that removes it itself. At the latest it goes with this process."""
    import tempfile

    key = (os.getpid(), tempfile.gettempdir())
    with _making_root:
        if key not in _roots or not _roots[key].exists():
            _roots[key] = _new_root(Path(key[1]))
    return Path(tempfile.mkdtemp(prefix=prefix, dir=_roots[key]))


def _new_root(parent: Path) -> Path:
    import fcntl

    # Machines that share a folder may not see each other's locks, so each clears away only its own.
    prefix = f"rsis-{zlib.crc32(os.fsencode(os.uname().nodename)):08x}."
    with suppress(PermissionError):  # some systems let users write there, but not list it
        for name in os.listdir(parent):
            if name.startswith(prefix):
                with suppress(OSError):
                    _remove_if_abandoned(parent / name)
    while True:
        root = parent / f"{prefix}{os.urandom(4).hex()}"
        root.mkdir(0o700)
        with suppress(FileNotFoundError):  # another command took it for abandoned before it was locked
            held = os.open(root, os.O_RDONLY)
            with suppress(OSError):  # where folders cannot be locked, none is ever taken for abandoned
                fcntl.flock(held, fcntl.LOCK_EX)
            root.stat()
            atexit.register(_remove_own, root, os.getpid())
            return root


def _remove_own(root: Path, pid: int) -> None:
    if pid == os.getpid():  # a forked child inherits the call
        remove_folder(root)


def _remove_if_abandoned(root: Path) -> None:
    import fcntl

    held = os.open(root, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        found = os.fstat(held)
        if found.st_uid == os.geteuid() and stat.S_IMODE(found.st_mode) & 0o777 == 0o700:
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
            remove_folder(root)
    finally:
        os.close(held)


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
