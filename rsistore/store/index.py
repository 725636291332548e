"""A key-value cache of what the pack says. Deleting it loses nothing.

LMDB checks neither values nor keys, and a key that damage has hidden would read as "this never
happened". So each value carries a checksum of its own, and one of the key that follows it: an answer
of "no such key" is proved by the two keys around the gap.
"""

import os
import threading
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import lmdb

from rsistore.errors import Damaged, Stopped
from rsistore.limits import GIB, KIB
from rsistore.store.durable import create_once
from rsistore.store.index_guard import DATA, committing, structural_fault

REBUILD_HINT = "run `rsis repair`, or delete .rsis/index; it is rebuilt from the pack"

_FIRST = b"\0"  # so that every key has one before it
_PAST_LAST = b""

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
        self._snapshot: lmdb.Transaction[bytes] | None = None
        self._on_disk = False  # whether anything committed counts
        if self._environment is not None:
            try:
                self._snapshot = self._environment.begin() if snapshot else None
                self._on_disk = self._cursor().first()
            except lmdb.Error as error:
                self.close()
                raise _broken(error) from error

    @staticmethod
    def exists(folder: Path) -> bool:
        data = folder / DATA
        return data.is_file() and data.stat().st_size > 0

    def get(self, key: str) -> bytes | None:
        value = self._pending.get(key)
        if value is not None or not self._on_disk:
            return value
        wanted = key.encode()
        try:
            cursor = self._cursor()
            if _seek(cursor, wanted) == wanted:
                return _unwrap(wanted, cursor.value())[4:]
        except lmdb.Error as error:
            raise _broken(error) from error
        return None

    def scan(self, prefix: str) -> dict[str, bytes]:
        """Every key that begins with `prefix`, in order."""
        found = {key.decode(): value for key, value in self.committed(prefix.encode())}
        found.update((key, value) for key, value in self._pending.copy().items() if key.startswith(prefix))
        return dict(sorted(found.items()))

    def committed(self, prefix: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        """What is on disk, in order. To exhaust it is to check it."""
        if not self._on_disk:
            return
        try:
            cursor, start = self._cursor(), prefix or _FIRST + b"\0"
            key = _seek(cursor, start)
            key = key if key == start else _step(cursor)
            while key and key.startswith(prefix):
                yield key, _unwrap(key, cursor.value())[4:]
                key = _step(cursor)
        except lmdb.Error as error:
            raise _broken(error) from error

    def put(self, key: str, value: bytes) -> None:
        self._pending[key] = value

    def forget(self, key: str) -> None:
        """Undo a `put` that is not committed yet."""
        del self._pending[key]

    def reset(self, like: "Index | None" = None) -> None:
        """Forget everything, or all but what an index in memory holds. The next commit makes it so."""
        self._pending, self._on_disk = like._pending if like else {}, False

    def commit(self) -> None:
        if self._environment is None or self._folder is None:
            return
        changes = [(key.encode(), self._pending[key]) for key in sorted(self._pending)]
        try:
            self._environment.reader_check()  # a killed reader would keep old pages alive
            with committing(self._folder), self._environment.begin(write=True) as transaction:
                if self._on_disk:
                    _insert(transaction, changes)
                else:
                    transaction.drop(self._environment.open_db(txn=transaction), delete=False)
                    _fill(transaction, [(_FIRST, b""), *changes])
        except (lmdb.CorruptedError, lmdb.PageNotFoundError, lmdb.ProblemError) as error:
            raise _broken(error) from error
        except lmdb.Error as error:
            hint = "check that the disk has room and the store is writable, then run the command again"
            raise Stopped("disk", f"cannot write the index: {error}", hint) from error
        self._on_disk, self._pending = True, {}

    def close(self) -> None:
        if self._folder is None:
            return
        if self._snapshot:
            self._snapshot.abort()
        with _registry_lock:
            _users[self._folder] -= 1
            if not _users[self._folder]:
                _environments.pop(self._folder).close()

    def _cursor(self) -> "lmdb.Cursor[bytes]":
        assert self._environment is not None
        return (self._snapshot or self._environment.begin()).cursor()


def _acquire(folder: Path) -> lmdb.Environment:
    with _registry_lock:
        if folder not in _environments:
            folder.mkdir(exist_ok=True)
            if fault := structural_fault(folder):
                raise _broken(fault)
            writable = os.access(folder, os.W_OK)
            if writable and not (folder / "lock.mdb").exists():
                # LMDB would map a sparse file, which on a full disk ends in SIGBUS.
                create_once(folder / "lock.mdb", bytes(16 * KIB), 0o666)
            try:
                _environments[folder] = lmdb.open(
                    str(folder),
                    map_size=4 * GIB,
                    lib_version=1,  # it reports a truncated file as an error, where engine 0 dies of SIGBUS
                    readonly=not writable,
                    lock=writable,
                    metasync=False,  # a power cut may undo the last commit, which the pack then makes up
                )
            except lmdb.Error as error:
                raise _broken(error) from error
        _users[folder] += 1
        return _environments[folder]


def _seek(cursor: "lmdb.Cursor[bytes]", key: bytes) -> bytes:
    """Go to `key` and return it. If it is not there, go to the key before and return the one after."""
    after = cursor.key() if cursor.set_range(key) else _PAST_LAST
    if after != key:
        has_before = cursor.prev() if after else cursor.last()
        if not has_before or cursor.key() >= key or _PAST_LAST < after < key:
            raise _broken("its keys are out of order")
        _check_link(*cursor.item(), after)
    return after


def _step(cursor: "lmdb.Cursor[bytes]") -> bytes:
    key, stored = cursor.item()
    after = cursor.key() if cursor.next() else _PAST_LAST
    _check_link(key, stored, after)
    return after


def _fill(transaction: "lmdb.Transaction[bytes]", items: list[tuple[bytes, bytes]]) -> None:
    following = [*(key for key, _ in items[1:]), _PAST_LAST]
    for (key, value), after in zip(items, following, strict=True):
        transaction.put(key, _wrap(key, _link(after) + value), append=True)


def _insert(transaction: "lmdb.Transaction[bytes]", items: list[tuple[bytes, bytes]]) -> None:
    cursor = transaction.cursor()
    for key, value in items:
        _seek(cursor, key)
        found, stored = cursor.item()
        linked = _unwrap(found, stored)
        if found != key:
            cursor.put(found, _wrap(found, _link(key) + linked[4:]))
        cursor.put(key, _wrap(key, linked[:4] + value))


def _link(after: bytes) -> bytes:
    return zlib.crc32(after).to_bytes(4)


def _check_link(key: bytes, stored: bytes, after: bytes) -> None:
    if _unwrap(key, stored)[:4] != _link(after):
        raise _broken("a key is missing")


def _wrap(key: bytes, linked: bytes) -> bytes:
    return zlib.crc32(linked, zlib.crc32(key)).to_bytes(4) + linked


def _unwrap(key: bytes, stored: bytes) -> bytes:
    """The link to the next key, followed by the value."""
    linked = stored[4:]
    if stored[:4] != zlib.crc32(linked, zlib.crc32(key)).to_bytes(4):
        raise _broken("a value fails its checksum")
    return linked


def _broken(cause: object) -> Damaged:
    return Damaged("index", f"the index is unreadable: {cause}", REBUILD_HINT)
