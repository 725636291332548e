"""Copies of large folders, where an overlay cannot serve. A used copy is restored, and used again."""

import os
import shutil
import stat
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from rsistore.store.scratch import new_scratch_folder, remove_folder

_KEPT_OWNERS = 4

_Stamp = tuple[int, int, int, int]


class _Copy(NamedTuple):
    parked: Path  # where it lies between trials
    stamps: dict[str, _Stamp]  # of each file as it was copied, by its path inside


class FolderCopies:
    """There are as many copies of a folder as there were trials that used it at one time."""

    def __init__(self, *, keeps_bytecode: bool) -> None:
        self._keeps_bytecode = keeps_bytecode
        self._lock = threading.Lock()
        self._idle: dict[object, dict[Path, list[_Copy]]] = {}  # the owner that was used last comes last

    @contextmanager
    def placed(self, owner: object, source: Path, target: Path) -> Iterator[None]:
        """`target` is a copy of `source` meanwhile. Between calls `source` may only gain files.

        The copies of one `owner` are given up together.
        """
        with self._lock:
            idle = self._idle.get(owner, {}).get(source)
            copy = idle.pop() if idle else _Copy(new_scratch_folder("rsis-copy-"), {})
        with ExitStack() as unless_parked:
            unless_parked.callback(remove_folder, copy.parked)
            copy.parked.rename(target)
            try:
                self._restore(str(source), str(target), "", copy.stamps)
            except PermissionError:  # the last trial locked a folder
                remove_folder(target)
                target.mkdir()
                self._restore(str(source), str(target), "", copy.stamps)
            real = target.resolve()
            yield
            with suppress(OSError, RuntimeError):
                if target.resolve() == real and target.is_dir():  # the trial may have put a link on the way
                    target.rename(copy.parked)
                    unless_parked.pop_all()
                    self._park(owner, source, copy)

    def close(self) -> None:
        while self._idle:
            _discard(self._idle.popitem()[1])

    def _park(self, owner: object, source: Path, copy: _Copy) -> None:
        with self._lock:
            self._idle[owner] = self._idle.pop(owner, {})
            self._idle[owner].setdefault(source, []).append(copy)
            oldest = self._idle.pop(next(iter(self._idle))) if len(self._idle) > _KEPT_OWNERS else {}
        _discard(oldest)

    def _restore(self, source: str, target: str, lead: str, stamps: dict[str, _Stamp]) -> None:
        """No link in `target` is followed, since a harness may have made it."""
        wanted = {entry.name: entry.is_dir(follow_symlinks=False) for entry in os.scandir(source)}
        sound = set()
        for entry in list(os.scandir(target)):
            found = entry.stat(follow_symlinks=False)
            if stat.S_ISDIR(found.st_mode):
                if entry.name == "__pycache__" and self._keeps_bytecode:
                    wanted.pop(entry.name, None)
                elif wanted.get(entry.name):
                    sound.add(entry.name)
                else:
                    remove_folder(Path(entry))
            elif stamps.get(lead + entry.name) == _stamp(found):
                del wanted[entry.name]
            else:
                os.unlink(entry)
        for name, is_folder in wanted.items():
            original, copied = f"{source}/{name}", f"{target}/{name}"
            if is_folder:
                if name not in sound:
                    os.mkdir(copied)
                self._restore(original, copied, f"{lead}{name}/", stamps)
            else:
                shutil.copy2(original, copied, follow_symlinks=False)
                stamps[lead + name] = _stamp(os.lstat(copied))
        os.chmod(target, stat.S_IMODE(os.stat(source).st_mode) | stat.S_IRWXU)


def _stamp(found: os.stat_result) -> _Stamp:
    """A program can set the time of writing back, but not the time of last change."""
    return found.st_ino, found.st_mode, found.st_mtime_ns, found.st_ctime_ns


def _discard(copies: dict[Path, list[_Copy]]) -> None:
    for copy in (copy for idle in copies.values() for copy in idle):
        remove_folder(copy.parked)
