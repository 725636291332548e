"""A key-value cache of what the pack says. Deleting it loses nothing."""

import os
import threading
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import lmdb

from rsistore.errors import Damaged, Stopped
from rsistore.limits import GIB

REBUILD_HINT = "run `rsis repair`, or delete .rsis/index; it is rebuilt from the pack"

# LMDB refuses to open one environment twice in a process, so handles share theirs.
_environments: dict[Path, lmdb.Environment] = {}
_users: Counter[Path] = Counter()
_registry_lock = threading.Lock()


class Index:
    """Changes stay in memory until `commit`. Without a folder, they stay there for good.

    With `snapshot`, reads ignore whatever a writer commits later.
    """

    def __init__(self, folder: Path | None = None, *, snapshot: bool = False) -> None:
        self._folder = folder.resolve() if folder else None
        self._environment = _acquire(self._folder) if self._folder else None
        self._pending: dict[str, bytes] = {}
        self._snapshot = None
        self._on_disk = self._environment is not None  # whether what is committed counts
        if snapshot and self._environment is not None:
            with _as_damage():
                self._snapshot = self._environment.begin()

    @staticmethod
    def exists(folder: Path) -> bool:
        data = folder / "data.mdb"
        return data.is_file() and data.stat().st_size > 0

    def get(self, key: str) -> bytes | None:
        value = self._pending.get(key)
        if value is not None or self._environment is None or not self._on_disk:
            return value
        with _as_damage():
            stored = (self._snapshot or self._environment.begin()).get(key.encode())
        return None if stored is None else _unwrap(key.encode(), stored)

    def scan(self, prefix: str) -> dict[str, bytes]:
        """Every key that begins with `prefix`, in order."""
        found = {}
        if self._environment is not None and self._on_disk:
            with _as_damage():
                cursor = (self._snapshot or self._environment.begin()).cursor()
                for key, stored in cursor if cursor.set_range(prefix.encode() or b"\0") else ():
                    if not key.startswith(prefix.encode()):
                        break
                    value = _unwrap(key, stored)
                    found[key.decode()] = value
        found.update((key, value) for key, value in self._pending.copy().items() if key.startswith(prefix))
        return dict(sorted(found.items()))

    def put(self, key: str, value: bytes) -> None:
        self._pending[key] = value

    def forget(self, key: str) -> None:
        """Undo a `put` that is not committed yet."""
        del self._pending[key]

    def reset(self) -> None:
        """Forget everything. What is on disk goes with the next commit."""
        self._pending, self._on_disk = {}, False

    def commit(self) -> None:
        if self._environment is None:
            return
        try:
            self._environment.reader_check()  # a killed reader would keep old pages alive
            with self._environment.begin(write=True) as transaction:
                if not self._on_disk:
                    transaction.drop(self._environment.open_db(txn=transaction), delete=False)
                for key, value in self._pending.items():
                    transaction.put(key.encode(), _checksum(key.encode(), value) + value)
        except lmdb.Error as error:
            hint = "check that the disk has room and the store is writable, then run the command again"
            raise Stopped("disk", f"cannot write the index: {error}", hint) from error
        self._pending, self._on_disk = {}, True

    def close(self) -> None:
        if self._folder is None:
            return
        if self._snapshot:
            self._snapshot.abort()
        with _registry_lock:
            _users[self._folder] -= 1
            if not _users[self._folder]:
                _environments.pop(self._folder).close()


def _acquire(folder: Path) -> lmdb.Environment:
    with _registry_lock:
        if folder not in _environments:
            folder.mkdir(exist_ok=True)
            writable = os.access(folder, os.W_OK)
            with _as_damage():
                # Engine 1 reports a truncated file as an error, where engine 0 dies of SIGBUS.
                _environments[folder] = lmdb.open(
                    str(folder), map_size=4 * GIB, lib_version=1, readonly=not writable, lock=writable
                )
        _users[folder] += 1
        return _environments[folder]


def _checksum(key: bytes, value: bytes) -> bytes:
    return zlib.crc32(value, zlib.crc32(key)).to_bytes(4)


def _unwrap(key: bytes, stored: bytes) -> bytes:
    """LMDB does not check values, so each carries its own checksum."""
    if stored[:4] != _checksum(key, stored[4:]):
        raise _broken("a value fails its checksum")
    return stored[4:]


@contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except lmdb.Error as error:
        raise _broken(error) from error


def _broken(cause: object) -> Damaged:
    return Damaged("index", f"the index is unreadable: {cause}", REBUILD_HINT)
