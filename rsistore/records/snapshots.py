"""A folder's content, and its place in history."""

from collections.abc import Iterator
from itertools import accumulate, chain
from typing import Annotated, Literal

from msgspec import UNSET, Meta, UnsetType

from rsistore.records.base import ID_PATTERN, Count, Id, Kind, Part, Record

Mode = Literal["file", "executable", "link"]

# A pattern would take most of the time to decode a tree. `verify` checks that each id names a stored blob.
_BlobId = Annotated[str, Meta(min_length=64, max_length=64, extra_json_schema={"pattern": ID_PATTERN})]


class File(Part, frozen=True, gc=False):
    """A file's content. A link's content is the path that it points to."""

    blob: _BlobId
    mode: Mode
    size: Count


class Tree(Record, frozen=True):
    """Every file below a folder, by its path with forward slashes."""

    kind = Kind.TREE

    files: dict[str, File]
    parts: tuple[Id, ...] | UnsetType = UNSET  # a workspace has no files of its own, but those of these trees

    def links(self) -> Iterator[str]:
        return chain((file.blob for file in self.files.values()), self.parts or ())

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files.values())

    def changed_paths(self, other: "Tree") -> list[str]:
        if self.files == other.files:  # as `status` mostly finds it, and far quicker to see
            return []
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


class Change(Part, frozen=True):
    """Two trees with the files of a workspace that differ. A file that only `before` has was deleted."""

    before: Id
    after: Id


class Workspace(Part, frozen=True):
    """The files that a task gives the harness to work on."""

    tree: Id
    git: bool  # whether it is laid out as a repository
    tests: Change | None = None  # what the real solution did to the tests, which the harness never sees

    def links(self) -> tuple[str, ...]:
        return (self.tree, self.tests.before, self.tests.after) if self.tests else (self.tree,)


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
