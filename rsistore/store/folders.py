"""Which files of a folder a snapshot takes in."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from filecmp import cmp
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from rsistore import limits
from rsistore.errors import BadInput
from rsistore.records.snapshots import Mode

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_NEVER = {".rsis", ".rsis-home", ".git", "__pycache__"}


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


class _Ignore(Struct, frozen=True):
    """Patterns that apply below one folder. `lead` is the path from there to the folder being walked."""

    lead: str
    patterns: "GitIgnoreSpec"

    def below(self, name: str) -> "_Ignore":
        return _Ignore(f"{self.lead}{name}/", self.patterns)


def find_files(root: Path, selection: Selection) -> dict[str, Found]:
    """The files below `root`, or `root` itself if it is a file. Limits are checked before any is read."""
    root = root.resolve()
    if root.is_dir():
        excluded = [_Ignore("", _patterns(selection.exclude))] if selection.exclude else []
        omit = {str(path) for path in selection.omit}
        ignores = _inherited_ignores(root, selection.gitignore_from)
        files = _walk(str(root), "", excluded, ignores, omit, selection)
    else:
        files = iter([(root.name, _describe(str(root), root.lstat()))])
    task_sizes = {path: path.stat().st_size for path in selection.task_files if path.is_file()}
    suspect_sizes = set(task_sizes.values())
    found: dict[str, Found] = {}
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


def _walk(
    folder: str,
    lead: str,
    excluded: list[_Ignore],
    ignores: list[_Ignore],
    omit: set[str],
    selection: Selection,
) -> Iterator[tuple[str, Found]]:
    with os.scandir(folder) as entries:
        children = {entry.name: entry for entry in entries}
    if lead and "pyvenv.cfg" in children:
        return
    if selection.gitignore_from and ".gitignore" in children:
        ignores = ignores + _read_ignore(Path(folder), "")
    rules = ignores + excluded
    for name in sorted(children):
        child = children[name]
        is_folder = child.is_dir(follow_symlinks=False)
        if name in _NEVER or name.startswith(".env") or child.path in omit:
            continue
        if rules and _ignored(name + "/" * is_folder, rules):
            continue
        if is_folder:
            below = [[rule.below(name) for rule in some] for some in (excluded, ignores)]
            yield from _walk(child.path, f"{lead}{name}/", below[0], below[1], omit, selection)
        elif child.is_file(follow_symlinks=False) or (
            child.is_symlink() and not selection.skip_links and not os.path.exists(f"{child.path}/pyvenv.cfg")
        ):
            yield lead + name, _describe(child.path, child.stat(follow_symlinks=False))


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


def _patterns(lines: Sequence[str]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(lines)


def _ignored(name: str, ignores: list[_Ignore]) -> bool:
    """As in Git, the nearest file that has an opinion decides."""
    for ignore in reversed(ignores):
        opinion = ignore.patterns.check_file(ignore.lead + name).include
        if opinion is not None:
            return opinion
    return False


def _read_ignore(folder: Path, lead: str) -> list[_Ignore]:
    file = folder / ".gitignore"
    if not file.is_file():
        return []
    try:
        return [_Ignore(lead, _patterns(file.read_text("utf-8-sig", "replace").splitlines()))]
    except (ValueError, re.error) as error:
        raise BadInput("file", f"{file}: {error}", "mend or remove that line") from error


def _inherited_ignores(root: Path, top: Path | None) -> list[_Ignore]:
    above = [folder for folder in reversed(root.parents) if top and folder.is_relative_to(top)]
    ignores = [rule for folder in above for rule in _read_ignore(folder, f"{root.relative_to(folder)}/")]
    # An experiment in a folder that Git ignores as a whole still has a harness.
    return [ignore for ignore in ignores if not ignore.patterns.match_file(ignore.lead)]
