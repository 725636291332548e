"""Which files of a folder a snapshot takes in."""

import filecmp
import os
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from rsistore import limits
from rsistore.errors import BadInput
from rsistore.records.snapshots import Mode

_NEVER = {".rsis", ".rsis-home", ".git", "__pycache__"}


class Found(NamedTuple):
    path: Path
    mode: Mode
    size: int


@dataclass(frozen=True)
class Selection:
    """What to leave out, what to refuse, and how much to take."""

    omit: frozenset[Path] = frozenset()
    exclude: Sequence[str] = ()
    gitignore_from: Path | None = None  # the highest folder whose .gitignore counts; None: none does
    task_files: Sequence[Path] = ()
    max_files: int = limits.TREE_FILES
    max_bytes: int | None = limits.TREE_BYTES
    skip_links: bool = False
    hint: str = "list what the harness does not need in `harness.exclude` or .gitignore"


class _Ignore(NamedTuple):
    """Patterns that apply below one folder. `lead` is the path from there to the folder being walked."""

    lead: str
    patterns: GitIgnoreSpec

    def below(self, name: str) -> "_Ignore":
        return _Ignore(f"{self.lead}{name}/", self.patterns)


def find_files(root: Path, selection: Selection) -> dict[str, Found]:
    """The files below `root`, or `root` itself if it is a file. Limits are checked before any is read."""
    root = root.resolve()
    if root.is_dir():
        excluded = _Ignore("", GitIgnoreSpec.from_lines(selection.exclude))
        files = _walk(root, "", excluded, _inherited_ignores(root, selection.gitignore_from), selection)
    else:
        files = iter([(root.name, _describe(root, root.lstat()))])
    task_sizes = {path: path.stat().st_size for path in selection.task_files if path.is_file()}
    found: dict[str, Found] = {}
    total = 0
    for name, file in files:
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
        if file.size == size > 0 and filecmp.cmp(file.path, task_file, shallow=False):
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
    folder: Path, lead: str, excluded: _Ignore, ignores: list[_Ignore], selection: Selection
) -> Iterator[tuple[str, Found]]:
    if selection.gitignore_from:
        ignores = ignores + _read_ignore(folder, "")
    with os.scandir(folder) as entries:
        children = sorted(entries, key=lambda entry: entry.name)
    for child in children:
        name, path = child.name, Path(child.path)
        is_folder = child.is_dir(follow_symlinks=False)
        if name in _NEVER or name.startswith(".env") or path in selection.omit:
            continue
        if _ignored(name + "/" * is_folder, [*ignores, excluded]):
            continue
        if child.is_dir() and (path / "pyvenv.cfg").exists():
            continue
        if is_folder:
            deeper = [ignore.below(name) for ignore in ignores]
            yield from _walk(path, f"{lead}{name}/", excluded.below(name), deeper, selection)
        elif child.is_file(follow_symlinks=False) or (child.is_symlink() and not selection.skip_links):
            yield lead + name, _describe(path, child.stat(follow_symlinks=False))


def _describe(path: Path, status: os.stat_result) -> Found:
    if stat.S_ISLNK(status.st_mode):
        return Found(path, "link", status.st_size)
    if not stat.S_ISREG(status.st_mode):
        raise BadInput("file", f"{path} is not a regular file", "give a file or a folder")
    return Found(path, "executable" if status.st_mode & stat.S_IXUSR else "file", status.st_size)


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
        return [_Ignore(lead, GitIgnoreSpec.from_lines(file.read_text("utf-8-sig", "replace").splitlines()))]
    except ValueError as error:
        raise BadInput("file", f"{file}: {error}", "mend or remove that line") from error


def _inherited_ignores(root: Path, top: Path | None) -> list[_Ignore]:
    above = [folder for folder in reversed(root.parents) if top and folder.is_relative_to(top)]
    ignores = [rule for folder in above for rule in _read_ignore(folder, f"{root.relative_to(folder)}/")]
    # An experiment in a folder that Git ignores as a whole still has a harness.
    return [ignore for ignore in ignores if not ignore.patterns.match_file(ignore.lead)]
