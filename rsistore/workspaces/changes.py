"""What a harness changed in a workspace: finding it, storing it, and applying it to another copy.

No link is followed, and Git is not asked: the harness may have rewritten the repository's settings.
"""

import os
import re
import stat
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from rsistore import limits
from rsistore.errors import Damaged
from rsistore.records.base import Kind, object_id
from rsistore.records.snapshots import Change, File, Mode, Tree
from rsistore.store.diffs import diff_trees, patch_of
from rsistore.store.files import hash_file
from rsistore.store.objects import Store
from rsistore.store.scratch import remove_folder
from rsistore.store.secrets import Secrets, unmask
from rsistore.store.snapshots import ObjectSource
from rsistore.workspaces.trees import Files, stays_inside

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_NEVER_NEW = {".git", ".rsis", "__pycache__", "node_modules"}
_DEEPEST = 200
_LONGEST_TICK = 3  # seconds

_Ignores = tuple[tuple[str, "GitIgnoreSpec"], ...]  # each with the folder that it lies in


class Content(NamedTuple):
    mode: Mode
    data: bytes


class FoundChange(NamedTuple):
    """A `Change` before it is stored."""

    before: Files
    after: dict[str, Content]

    def without(self, is_left_out: Callable[[str], bool]) -> "FoundChange":
        before = {path: file for path, file in self.before.items() if not is_left_out(path)}
        return FoundChange(before, {path: new for path, new in self.after.items() if not is_left_out(path)})


NO_CHANGE = FoundChange({}, {})


class ChangeTooLarge(Exception):
    def __str__(self) -> str:
        most = f"{limits.CHANGE_FILES:,} files and {limits.size_text(limits.CHANGE_BYTES)}"
        return f"the change to the workspace is past the limit of {most}, or of {_DEEPEST} folders deep"


class ChangeFinder:
    """Made once a workspace is ready for the harness. Only files whose status differs are read afterwards.

    A new file that Git would ignore is no part of the change. Nor is what was there before and is not in
    `files`, such as the work of a setup command.
    """

    def __init__(self, folder: Path, files: Files) -> None:
        self._folder, self._files, self._left_out = folder, files, set[str]()
        self._folders: set[str] = set()
        for parent in {path.rpartition("/")[0] for path in files}:
            while parent and parent not in self._folders:
                self._folders.add(parent)
                parent = parent.rpartition("/")[0]
        self._skipped: set[str] = set()
        self._stamps = {path: _stamp(status) for path, status in self._walk("", ())}
        _await_later_tick(
            folder, max((changed_ns for _, changed_ns, _, _ in self._stamps.values()), default=0)
        )
        self._left_out |= self._skipped

    def find(self) -> FoundChange:
        """Raises ChangeTooLarge."""
        removed, after, size = self._stamps.keys() & self._files.keys(), dict[str, Content](), 0
        is_there = self._folder.is_dir() and not self._folder.is_symlink()
        for path, status in self._walk("", ()) if is_there else ():
            if self._stamps.get(path) == _stamp(status) or self._is_as_stored(path, status):
                removed.discard(path)
                continue
            size += status.st_size
            if size > limits.CHANGE_BYTES or len(after) >= limits.CHANGE_FILES:
                raise ChangeTooLarge
            content = Content(_mode(status), self._read(path, status))
            if content.mode != "link" or stays_inside(path, content.data):
                after[path] = content
        before = {path: self._files[path] for path in sorted({*removed, *after}) if path in self._files}
        return FoundChange(before, dict(sorted(after.items())))

    def _is_as_stored(self, path: str, status: os.stat_result) -> bool:
        file = self._files.get(path)
        if not file or (file.mode, file.size) != (_mode(status), status.st_size):
            return False
        if file.mode == "link" or not status.st_mode & stat.S_IRUSR:
            return object_id(Kind.BLOB, self._read(path, status)) == file.blob
        return hash_file(self._folder / path)[0] == file.blob

    def _read(self, path: str, status: os.stat_result) -> bytes:
        location = self._folder / path
        if stat.S_ISLNK(status.st_mode):
            return os.fsencode(os.readlink(location))
        if not status.st_mode & stat.S_IRUSR:
            location.chmod(status.st_mode | stat.S_IRUSR)
        return location.read_bytes()

    def _walk(
        self, lead: str, ignores: _Ignores, ignored: bool = False
    ) -> Iterator[tuple[str, os.stat_result]]:
        folder = f"{self._folder}/{lead}"
        if lead.count("/") > _DEEPEST or len(os.fsencode(lead)) > 3000:
            raise ChangeTooLarge
        if not os.access(folder, os.R_OK | os.X_OK):
            os.chmod(folder, 0o700)
        entries = {entry.name: entry for entry in os.scandir(folder)}
        if (listed := entries.get(".gitignore")) and listed.is_file(follow_symlinks=False):
            ignores = (*ignores, (lead, _read_ignores(listed.path)))
        for name, entry in entries.items():
            path = lead + name
            if path in self._left_out:
                continue
            if not entry.is_dir(follow_symlinks=False):
                if path not in self._files and (ignored or not _may_be_new(path, ignores)):
                    self._skipped.add(path)
                elif entry.is_file(follow_symlinks=False) or entry.is_symlink():
                    yield path, entry.stat(follow_symlinks=False)
                continue
            is_ignored = ignored or not _may_be_new(f"{path}/", ignores)
            if path in self._folders or not (is_ignored or os.path.lexists(f"{entry.path}/pyvenv.cfg")):
                yield from self._walk(f"{path}/", ignores, is_ignored)
            else:
                self._skipped.add(path)


def _stamp(status: os.stat_result) -> tuple[int, int, int, int]:
    """A program can set the time of writing back, but not the time of last change."""
    return status.st_ino, status.st_ctime_ns, status.st_size, status.st_mode


def _await_later_tick(folder: Path, changed_ns: int) -> None:
    """A file that is written twice in one tick of the file system's clock may keep its stamp."""
    until = time.monotonic() + _LONGEST_TICK
    while folder.stat().st_ctime_ns <= changed_ns and time.monotonic() < until:
        time.sleep(0.001)
        os.utime(folder)


def _mode(status: os.stat_result) -> Mode:
    if stat.S_ISLNK(status.st_mode):
        return "link"
    return "executable" if status.st_mode & stat.S_IXUSR else "file"


def _read_ignores(location: str) -> "GitIgnoreSpec":
    """As Git does, it passes over a line that is no pattern."""
    from pathspec import GitIgnoreSpec

    found = GitIgnoreSpec.from_lines([])
    with suppress(PermissionError), open(location, encoding="utf-8-sig", errors="replace") as file:
        lines = file.read(limits.MIB).splitlines()
        try:
            return GitIgnoreSpec.from_lines(lines)
        except (ValueError, re.error):
            for line in lines:
                with suppress(ValueError, re.error):
                    found += GitIgnoreSpec.from_lines([line])
    return found


def _may_be_new(path: str, ignores: _Ignores) -> bool:
    if path.rstrip("/").rpartition("/")[2].lower() in _NEVER_NEW or re.search("[\ud800-\udfff]", path):
        return False
    opinions = (patterns.check_file(path.removeprefix(lead)).include for lead, patterns in reversed(ignores))
    return not next((opinion for opinion in opinions if opinion is not None), False)


def patch_text(source: ObjectSource, change: FoundChange) -> str:
    after = {
        path: File(object_id(Kind.BLOB, data), mode, len(data)) for path, (mode, data) in change.after.items()
    }
    return patch_of(
        diff_trees(source, Tree(change.before), Tree(after), lambda path, _: change.after[path].data)
    )


def store_change(store: Store, change: FoundChange, secrets: Secrets) -> Change:
    after: Files = {}
    for path, (mode, data) in change.after.items():
        masked = secrets.mask(data)
        after[secrets.mask_text(path)] = File(store.put_bytes(masked), mode, len(masked))
    return Change(store.put(Tree(change.before)), store.put(Tree(after)))


def load_change(source: ObjectSource, change: Change, passed: Mapping[str, str] = {}) -> FoundChange:
    """The values of `passed`, which the store masks, are put back."""
    before, after = source.get(change.before, Tree), source.get(change.after, Tree)
    contents = {
        path: Content(file.mode, unmask(source.read(file.blob), passed)) for path, file in after.files.items()
    }
    links = [
        path for path, new in contents.items() if new.mode == "link" and not stays_inside(path, new.data)
    ]
    if unsafe := [*before.unsafe_paths(), *after.unsafe_paths(), *links]:
        raise Damaged("unsafe_path", f"a change holds the unsafe path {unsafe[0]!r:.200}")
    return FoundChange(before.files, contents)


def apply_change(change: FoundChange, folder: Path) -> None:
    """Whatever is in a new file's way goes, be it a link or a folder."""
    for path in change.before.keys() - change.after.keys():
        if parent := _real_parent(folder, path, make=False):
            _remove(folder / path)
            with suppress(OSError):  # Git too leaves no empty folder, which Python would take for a package
                while parent != folder:
                    parent.rmdir()
                    parent = parent.parent
    for path, (mode, data) in change.after.items():
        _real_parent(folder, path, make=True)
        _remove(location := folder / path)
        if mode == "link":
            location.symlink_to(os.fsdecode(data))
        else:
            permissions = 0o777 if mode == "executable" else 0o666
            with open(os.open(location, os.O_WRONLY | os.O_CREAT | os.O_EXCL, permissions), "wb") as file:
                file.write(data)


def _real_parent(folder: Path, path: str, *, make: bool) -> Path | None:
    for name in path.split("/")[:-1]:
        folder /= name
        if folder.is_symlink() or not folder.is_dir():
            if not make:
                return None
            folder.unlink(missing_ok=True)
            folder.mkdir()
    return folder


def _remove(location: Path) -> None:
    if location.is_dir() and not location.is_symlink():
        remove_folder(location)
    else:
        location.unlink(missing_ok=True)
