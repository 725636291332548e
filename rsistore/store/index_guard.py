"""Keeping LMDB away from a file that could crash it.

LMDB trusts its pages' headers, and dies of a signal if they are wrong. To check them takes a pass over the
file, so that is done only if something other than a commit has touched it: a copy, a restore, a sync tool.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

DATA = "data.mdb"

_STAMP = "stamp"
_STAMP_BYTES = 80
_COMMITTING = b"committing".ljust(_STAMP_BYTES)


def structural_fault(folder: Path) -> str | None:
    if not (folder / DATA).is_file() or not (folder / DATA).stat().st_size:
        return None
    before = _stamp(folder)
    with suppress(FileNotFoundError):
        if (folder / _STAMP).read_bytes() in (before, _COMMITTING) or _stamp(folder) != before:
            return None
    from lmdb.verify import VerifyError, verify

    try:
        faults = verify(str(folder))  # type: ignore[no-untyped-call]
    except VerifyError as error:
        faults = [str(error)]
    # A writer that has changed the file meanwhile has checked it first.
    return faults[0] if faults and _stamp(folder) == before else None


@contextmanager
def committing(folder: Path) -> Iterator[None]:
    fd = os.open(folder / _STAMP, os.O_WRONLY | os.O_CREAT, 0o666)
    try:
        os.pwrite(fd, _COMMITTING, 0)
        yield
        os.pwrite(fd, _stamp(folder), 0)
    finally:
        os.close(fd)


def _stamp(folder: Path) -> bytes:
    status = (folder / DATA).stat()
    return f"{status.st_ctime_ns} {status.st_ino} {status.st_size}".encode().ljust(_STAMP_BYTES)
