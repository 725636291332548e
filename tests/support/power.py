"""What a disk may hold if the power fails at each write or sync of one command.

A file's bytes are safe once the file is synced, and a name once its folder is. Commits of LMDB and SQLite
count as atomic, which is their promise; the index's last commit may be undone.
"""

import os
import pickle
import threading
from contextlib import contextmanager
from pathlib import Path
from random import Random
from typing import NamedTuple

_SECTOR = 512


class Point(NamedTuple):
    """Each mapping is from a path below the recorded folder to its bytes."""

    after: str
    written: dict  # all that a killed process would leave
    synced: dict  # for each of those files, its bytes when it was last synced
    safe: dict  # only the names and bytes that were synced

    def disk(self, fate, random: Random):
        if fate != "torn":
            return {"kept": self.written, "dropped": self.safe}[fate]
        return {name: _torn(self.synced[name], data, random) for name, data in self.written.items()}


def _torn(synced, data, random):
    """Some of what was not synced arrives, not always in order."""
    if len(data) <= len(synced) or not data.startswith(synced):
        return random.choice([synced, data])
    tail = bytearray(data[len(synced) :])
    if random.random() < 0.5:
        return synced + tail[: random.randrange(len(tail))]
    hole = random.randrange(len(tail))
    tail[hole : hole + _SECTOR] = bytes(len(tail[hole : hole + _SECTOR]))
    return synced + tail


def points_in(path):
    with open(path, "rb") as file:
        while file.peek(1):
            yield pickle.load(file)


class Recorder:
    """Installs itself in the process that runs the command. `skip` names a step that is to do nothing."""

    def __init__(self, folder, watched, log, skip=None):
        from rsistore.ledger.witness import Witness
        from rsistore.store.index import Index

        self._folder, self._watched, self._log = Path(folder), tuple(watched), open(log, "wb")  # noqa: SIM115
        self._lock, self._pinned, self._last = threading.RLock(), {}, None
        files = self._files()
        self._names = {name: inode for name, (inode, _) in files.items()}
        self._synced = dict(files.values())
        self._index = self._older_index = self._index_in(files)
        for name in ("pwrite", "ftruncate", "replace", "link"):
            setattr(os, name, self._then_point(name, getattr(os, name)))
        os.fsync = self._syncing(os.fsync, skip)
        Index.commit = self._then_point("index commit", Index.commit)
        Witness.transaction = self._within_point(Witness.transaction)

    def point(self, after):
        with self._lock:
            files = self._files()
            if after == "index commit":
                self._older_index, self._index = self._index, self._index_in(files)
            written = {name: data for name, (_, data) in files.items()}
            modelled = {name for name in files if self._is_modelled(name)}
            synced = written | {name: self._synced.get(files[name][0], b"") for name in modelled}
            safe = {
                name: data for name, data in written.items() if name not in modelled and not _in_index(name)
            }
            safe |= {
                n: self._synced.get(inode, b"") for n, inode in self._names.items() if self._is_modelled(n)
            }
            point = Point(after, written, synced, safe | self._older_index)
            if point[1:] != self._last or after == "the end":
                self._last = point[1:]
                pickle.dump(point, self._log)
                self._log.flush()

    def _then_point(self, name, function):
        def wrapped(*arguments, **options):
            with self._lock:
                result = function(*arguments, **options)
                self.point(name)
            return result

        return wrapped

    def _within_point(self, transaction):
        @contextmanager
        def wrapped(witness):
            with self._lock:
                with transaction(witness):
                    yield
                self.point("witness commit")

        return wrapped

    def _syncing(self, fsync, skip):
        def wrapped(fd):
            with self._lock:
                self.point("a write")
                if skip == "fsync":
                    return
                fsync(fd)
                inode, files = os.fstat(fd).st_ino, self._files()
                self._synced |= {found: data for found, data in files.values() if found == inode}
                for name in {*files, *self._names}:
                    parent = (self._folder / name).parent
                    if parent.exists() and parent.stat().st_ino == inode:
                        self._names.pop(name, None)
                        self._names |= {name: files[name][0]} if name in files else {}
                self.point("fsync")

        return wrapped

    def _files(self):
        files = {}
        for path in (path for top in self._watched for path in (self._folder / top).rglob("*")):
            # To close a file is to give up every POSIX lock on it, and an open one keeps its inode's number.
            if path.is_file() and not path.name.endswith((".lock", "lock.mdb")):
                status = path.stat()
                if status.st_ino not in self._pinned:
                    self._pinned[status.st_ino] = os.open(path, os.O_RDONLY)
                data = os.pread(self._pinned[status.st_ino], status.st_size, 0)
                files[str(path.relative_to(self._folder))] = status.st_ino, data
        return files

    def _is_modelled(self, name):
        return name.startswith(("experiment/.rsis/packs/", "remote/"))

    def _index_in(self, files):
        return {name: data for name, (_, data) in files.items() if _in_index(name)}


def _in_index(name):
    return "/.rsis/index/" in name
