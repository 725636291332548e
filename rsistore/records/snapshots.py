"""A folder's content, and its place in history."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Literal

from rsistore.records.base import Count, Id, Kind, Part, Record

Mode = Literal["file", "executable", "link"]


class File(Part, frozen=True, gc=False):
    """A file's content. A link's content is the path that it points to."""

    blob: Id
    mode: Mode
    size: Count


class Tree(Record, frozen=True):
    """Every file below a folder, by its path with forward slashes."""

    kind = Kind.TREE

    files: dict[str, File]

    def links(self) -> Iterator[str]:
        return (file.blob for file in self.files.values())

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files.values())

    def changed_paths(self, other: "Tree") -> list[str]:
        changed = [path for path, file in self.files.items() if other.files.get(path) != file]
        return sorted([*changed, *(other.files.keys() - self.files.keys())])

    def unsafe_paths(self) -> list[str]:
        """Paths that would land outside the folder, in a store, or below a file or link."""
        return [
            path
            for path in self.files
            if "\0" in path
            or not {"", ".", "..", ".git", ".rsis"}.isdisjoint(path.split("/"))
            or any(folder in self.files for folder in accumulate(path.split("/")[:-1], "{}/{}".format))
        ]


class Commit(Record, frozen=True):
    """A harness, where it came from, and the hypothesis behind it."""

    kind = Kind.COMMIT

    tree: Id
    parents: tuple[Id, ...]
    message: str
    time_ms: Count
    git_revision: str | None = None

    def links(self) -> Iterator[str]:
        yield self.tree
        yield from self.parents

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]
