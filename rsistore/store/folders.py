"""Which files of a folder a snapshot takes in."""

import os
import re
import stat
from collections.abc import Collection, Container, Iterator, Sequence
from filecmp import cmp
from pathlib import Path

from msgspec import Struct

from rsistore import limits
from rsistore.errors import BadInput
from rsistore.records.snapshots import Mode
from rsistore.store.ignores import (
    Ignore,
    Listing,
    first_release_matcher,
    git_matcher,
    inherited_ignores,
    is_ignored,
    listed_by_git,
    listing_of,
    path_matcher,
    read_ignore,
    repository_of,
)

_NEVER = {".rsis", ".rsis-home", ".git", "__pycache__"}
_LITTER = (
    r"\.DS_Store|\._.+|__MACOSX|Icon\r|(?i:thumbs\.db|desktop\.ini)|\.directory|.+:Zone\.Identifier"
    r"|.+~|\..+\.sw[a-p]|#.+#|\.#.+|\.~lock\..+#|~\$.+|\.idea|\.vscode|\.ipynb_checkpoints"
)


class Found(Struct, frozen=True, gc=False):
    location: str
    mode: Mode
    size: int
    changed_ns: int  # the time of its last change, which no program can set
    stamp: int  # a hash of that, the time of last writing, the inode and the size

    @property
    def path(self) -> Path:
        return Path(self.location)


class Selection(Struct, frozen=True):
    """What to leave out, what to refuse, and how much to take."""

    omit: frozenset[Path] = frozenset()
    exclude: Sequence[str] = ()
    gitignore_from: Path | None = None  # the highest folder whose .gitignore counts; None: none does
    task_files: Sequence[Path] = ()
    max_files: int = limits.TREE_FILES
    max_bytes: int | None = limits.TREE_BYTES
    skip_links: bool = False
    hint: str = "list what the harness does not need in `harness.exclude` or .gitignore"
    asks_git: bool = False  # only for the user's own folders, since Git obeys a repository's settings
    tracked: Collection[str] = ()  # paths that no .gitignore leaves out
    skip_litter: bool = False
    first_release: bool = False  # select as that release did
    only: Sequence[str] = ()  # if any, a file must match these gitignore patterns


def is_litter(path: str) -> bool:
    """Whether an editor or a file manager left it, or the folder that it is in."""
    return any(re.fullmatch(_LITTER, name) for name in path.split("/"))


def find_files(root: Path, selection: Selection) -> dict[str, Found]:
    """The files below `root`, or `root` itself if it is a file. Limits are checked before any is read."""
    root = root.resolve()
    found: dict[str, Found] = {}
    if root.is_dir():
        files = _Walk(selection).files(root, found)
    else:
        files = iter([(root.name, _describe(str(root), root.lstat()))])
    if selection.only:
        is_wanted = path_matcher(selection.only)
        files = ((name, file) for name, file in files if is_wanted(name))
    task_sizes = {path: path.stat().st_size for path in selection.task_files if path.is_file()}
    suspect_sizes = set(task_sizes.values())
    total = 0
    for name, file in files:
        if file.mode == "link" or file.size in suspect_sizes or not name.isascii():
            _check_file(root, name, file, task_sizes, selection)
        found[name] = file
        total += file.size
        if len(found) > selection.max_files:
            raise BadInput("limit", f"{root} has more than {selection.max_files:,} files", selection.hint)
        if selection.max_bytes is not None and total > selection.max_bytes:
            limit = limits.size_text(selection.max_bytes)
            raise BadInput("limit", f"{root} passes the limit of {limit} at {name}", selection.hint)
    return found


def _check_file(
    root: Path, name: str, file: Found, task_sizes: dict[Path, int], selection: Selection
) -> None:
    if any("\ud800" <= character <= "\udfff" for character in name):
        raise BadInput("file", f"the name of {name!a} is not UTF-8", "rename it")
    if file.mode == "link":
        if escapes(name, os.readlink(file.path)) or not Path(os.path.realpath(file.path)).is_relative_to(
            root
        ):
            hint = f"copy its target in, or {selection.hint}"
            raise BadInput("file", f"{file.path} is a link that leaves its folder", hint)
        return
    for task_file, size in task_sizes.items():
        if file.size == size > 0 and cmp(file.path, task_file, shallow=False):
            raise BadInput(
                "task_file",
                f"{file.path} holds the tasks of {task_file.name}, sealed ones included",
                "task files stay out of the store; leave this one out",
            )


def escapes(link: str, target: str) -> bool:
    """Whether a link at this path in a tree points out of the tree."""
    resolved = os.path.normpath(os.path.join(os.path.dirname(link), target))
    return os.path.isabs(resolved) or resolved.split("/")[0] == ".."


class _Walk:
    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._omit = {str(path) for path in selection.omit}
        self._matcher_of = first_release_matcher if selection.first_release else git_matcher
        self._asks_git = selection.asks_git and not selection.first_release

    def files(self, root: Path, taken: Container[str]) -> Iterator[tuple[str, Found]]:
        """The caller adds each to `taken`, so that a tracked file is not looked at twice."""
        selection = self._selection
        patterns = "\n".join(selection.exclude).encode()
        excluded = [Ignore("", self._matcher_of(patterns))] if patterns else []
        listing = listed_by_git(str(root)) if self._asks_git and repository_of(root) else None
        ignores = [] if listing else inherited_ignores(root, selection.gitignore_from, self._matcher_of)
        yield from self._below(str(root), "", excluded, ignores, listing)
        if others := [name for name in selection.tracked if name not in taken]:
            for name, file in self._below(str(root), "", excluded, [], listing_of(others)):
                if name not in taken:  # a tracked file may have become a folder
                    yield name, file

    def _below(
        self, folder: str, lead: str, excluded: list[Ignore], ignores: list[Ignore], listing: Listing | None
    ) -> Iterator[tuple[str, Found]]:
        """Without a `listing`, it takes all that `ignores` and the .gitignore files below leave in."""
        selection, names = self._selection, os.listdir(folder)
        if lead and "pyvenv.cfg" in names:
            return
        if lead and ".git" in names and self._asks_git and not listing:  # a submodule, or another repository
            listing, ignores = listed_by_git(folder), []
        if listing is None and selection.gitignore_from and ".gitignore" in names:
            ignores = ignores + read_ignore(Path(folder), self._matcher_of)
        rules = ignores + excluded
        for name in sorted(names if listing is None else listing):
            path = f"{folder}/{name}"
            if name in _NEVER or name.startswith(".env") or path in self._omit:
                continue
            if selection.skip_litter and is_litter(name):
                continue
            try:
                status = os.lstat(path)
            except FileNotFoundError:  # Git also lists what it tracks and was deleted
                continue
            is_folder = stat.S_ISDIR(status.st_mode)
            if rules and is_ignored(name, is_folder, rules):
                continue
            if is_folder:
                below = [[rule.below(name) for rule in some] for some in (excluded, ignores)]
                inner = None if listing is None else listing[name]
                yield from self._below(path, f"{lead}{name}/", below[0], below[1], inner)
            elif stat.S_ISREG(status.st_mode) or (
                stat.S_ISLNK(status.st_mode)
                and not (selection.skip_links or os.path.exists(f"{path}/pyvenv.cfg"))
            ):
                yield lead + name, _describe(path, status)


def _describe(location: str, status: os.stat_result) -> Found:
    mode: Mode
    bits, size, changed_ns = status.st_mode, status.st_size, status.st_ctime_ns
    if stat.S_ISREG(bits):
        mode = "executable" if bits & stat.S_IXUSR else "file"
    elif stat.S_ISLNK(bits):
        mode = "link"
    else:
        raise BadInput("file", f"{location} is not a regular file", "give a file or a folder")
    return Found(
        location, mode, size, changed_ns, hash((changed_ns, status.st_mtime_ns, status.st_ino, size))
    )
