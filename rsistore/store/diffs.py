"""The difference between two trees, in Git's unified form."""

from collections.abc import Callable, Iterable, Iterator
from typing import Literal, Protocol

from msgspec import Struct

from rsistore import limits
from rsistore.records.snapshots import File, Tree

Read = Callable[[str, File], bytes]

_GIT_MODES = {"file": "100644", "executable": "100755", "link": "120000"}


class BlobReader(Protocol):
    def read(self, object_id: str) -> bytes: ...


class FileDiff(Struct, frozen=True):
    """`patch` is raw text: whoever shows it must keep its control characters from a terminal."""

    path: str
    change: Literal["added", "removed", "changed"]
    added: int
    removed: int
    patch: str


def diff_trees(
    store: BlobReader, before: Tree, after: Tree, read_after: Read | None = None
) -> list[FileDiff]:
    """`read_after` gives the content of files that are not stored, such as the work folder's."""

    def read(_: str, file: File) -> bytes:
        return store.read(file.blob)

    return [
        _diff_file(path, before.files.get(path), after.files.get(path), read, read_after or read)
        for path in before.changed_paths(after)
    ]


def patch_of(diffs: Iterable[FileDiff]) -> str:
    return "".join(diff.patch for diff in diffs)


def _diff_file(path: str, old: File | None, new: File | None, read_old: Read, read_new: Read) -> FileDiff:
    names = f"a/{path}" if old else "/dev/null", f"b/{path}" if new else "/dev/null"
    before, after = _lines(path, old, read_old), _lines(path, new, read_new)
    if old and new and old.blob == new.blob:
        body = []
    elif before is None or after is None:
        body = [f"Binary or large files {names[0]} and {names[1]} differ\n"]
    else:
        from difflib import unified_diff

        body = list(unified_diff(before, after, *names))
    ended = (line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in body)
    return FileDiff(
        path,
        "changed" if old and new else "added" if new else "removed",
        sum(line.startswith("+") for line in body[2:]),
        sum(line.startswith("-") for line in body[2:]),
        "".join([f"diff --git a/{path} b/{path}\n", *_mode_lines(old, new), *ended]),
    )


def _mode_lines(old: File | None, new: File | None) -> Iterator[str]:
    if old and new:
        if old.mode != new.mode:
            yield f"old mode {_GIT_MODES[old.mode]}\nnew mode {_GIT_MODES[new.mode]}\n"
    elif only := old or new:
        yield f"{'deleted' if old else 'new'} file mode {_GIT_MODES[only.mode]}\n"


def _lines(path: str, file: File | None, read: Read) -> list[str] | None:
    if file is None:
        return []
    if file.size > limits.DIFFED_FILE_BYTES or b"\0" in (data := read(path, file)):
        return None
    *whole, last = data.decode(errors="backslashreplace").split("\n")
    return [f"{line}\n" for line in whole] + ([last] if last else [])
