"""What `harness.setup` made, kept for later trials and commands, within a bound.

An entry is the folder KEY, in which the command ran; KEY.files, with hard links to what it added or
changed there; and KEY.lock, which holds the entry's size and is locked while a trial uses it.
"""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rsistore import limits
from rsistore.records.snapshots import Tree
from rsistore.sandboxes.base import Base
from rsistore.store.files import hash_file
from rsistore.store.scratch import remove_folder

_ALWAYS_KEPT = 4  # whatever their size, so that the arms of one question do not drive each other out


class SetupCache:
    """Many threads and commands may use one folder at once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()

    @contextmanager
    def using(self, key: str, tree: Tree, set_up: Callable[[Path], None]) -> Iterator[Base]:
        """If the entry is missing, `set_up` writes the tree to a folder and runs the command there."""
        base = self._entry(key)
        self._folder.mkdir(parents=True, exist_ok=True)
        with _locked(base.place.with_suffix(".lock"), fcntl.LOCK_SH) as lock:
            os.utime(lock)
            if not base.files.is_dir():
                with _locked(self._folder / ".building", fcntl.LOCK_EX):
                    if not base.files.is_dir():
                        _build(base, tree, set_up)
                        self._trim()
            yield base

    def _entry(self, key: str) -> Base:
        return Base(self._folder / f"{key}.files", self._folder / key)

    def _trim(self) -> None:
        """Remove the entries that were used longest ago, but none that is in use."""
        keys = {name.partition(".")[0] for name in os.listdir(self._folder)} - {""}
        locks = [self._folder / f"{key}.lock" for key in keys]
        count = total = 0
        for lock in sorted(locks, key=_last_used, reverse=True):
            if is_whole := lock.exists() and self._entry(lock.stem).files.is_dir():
                count, total = count + 1, total + int(lock.read_text() or 0)
            fits = count <= _ALWAYS_KEPT or (count <= limits.SETUP_RESULTS and total <= limits.SETUP_BYTES)
            if not (is_whole and fits):
                with suppress(BlockingIOError), _locked(lock, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    _remove(self._entry(lock.stem))
                    lock.unlink()


@contextmanager
def _locked(path: Path, how: int) -> Iterator[Path]:
    while True:
        with path.open("a") as file:
            fcntl.flock(file, how)
            if os.fstat(file.fileno()).st_nlink:  # or it was removed while we waited
                yield path
                return


def _last_used(lock: Path) -> int:
    return lock.stat().st_mtime_ns if lock.exists() else 0


def _build(base: Base, tree: Tree, set_up: Callable[[Path], None]) -> None:
    _remove(base)
    try:
        set_up(base.place)
        draft = base.place.with_suffix(".part")
        draft.mkdir()
        folders = {str(parent) for name in tree.files for parent in Path(name).parents}
        size = _link_made(base.place, draft, "", tree, folders)
        base.place.with_suffix(".lock").write_text(str(size))
        draft.rename(base.files)
    except BaseException:
        _remove(base)
        raise


def _remove(base: Base) -> None:
    draft = base.place.with_suffix(".part")
    remove_folder(draft)
    with suppress(FileNotFoundError):
        base.files.rename(draft)  # at once, so that half an entry is never taken for a whole one
    remove_folder(draft)
    remove_folder(base.place)
    base.place.with_suffix(".made").unlink(missing_ok=True)  # the first release's list


def _link_made(source: Path, target: Path, lead: str, tree: Tree, folders: set[str]) -> int:
    """Link what the tree does not hold. `folders` are the tree's. Returns the size of all in `source`."""
    size = 0
    for entry in list(os.scandir(source)):
        name, link = lead + entry.name, target / entry.name
        if not entry.is_dir(follow_symlinks=False):
            size += entry.stat(follow_symlinks=False).st_size
            if _is_made(entry, name, tree):
                _link(entry.path, link)
        elif entry.name != "__pycache__" or (lead[:-1] or ".") not in folders:
            link.mkdir()
            size += _link_made(Path(entry), link, f"{name}/", tree, folders)
            if name in folders and not os.listdir(link):
                link.rmdir()
            else:
                shutil.copymode(entry, link)
    return size


def _is_made(entry: os.DirEntry[str], name: str, tree: Tree) -> bool:
    file = tree.files.get(name)
    if entry.is_symlink():
        return not file or file.mode != "link"
    if not (file and entry.is_file()):
        return entry.is_file()
    is_executable = bool(entry.stat().st_mode & 0o100)
    return is_executable != (file.mode == "executable") or hash_file(Path(entry))[0] != file.blob


def _link(source: str, target: Path) -> None:
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError:  # not every file system has hard links
        shutil.copy2(source, target, follow_symlinks=False)
