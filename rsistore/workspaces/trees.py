"""A workspace as stored trees. It is cut into parts, so that two commits share all but a few of them."""

import zlib
from collections.abc import Iterator, Mapping

from rsistore import limits
from rsistore.errors import BadInput, Damaged
from rsistore.records.snapshots import File, Tree
from rsistore.store.snapshots import ObjectSource

Files = dict[str, File]

_PART_FILES = 32  # on average. It decides ids and fingerprints, so it never changes.


def parts_of(files: Mapping[str, File]) -> Iterator[Files]:
    """Where a part ends depends on one path alone, so a new file changes no other part."""
    part: Files = {}
    for path in sorted(files):
        part[path] = files[path]
        if not zlib.crc32(path.encode()) % _PART_FILES:
            yield part
            part = {}
    if part:
        yield part


def files_of(source: ObjectSource, tree_id: str) -> Files:
    """Every file of a stored workspace."""
    files: Files = {}
    for part in source.get(tree_id, Tree).parts or ():
        files |= source.get(part, Tree).files
    if is_too_large(files):
        raise Damaged("too_large", f"a workspace is past the limit of {_LIMIT}")
    return files


def is_too_large(files: Mapping[str, File]) -> bool:
    return len(files) > limits.WORKSPACE_FILES or sum(f.size for f in files.values()) > limits.TREE_BYTES


def too_large(what: str) -> BadInput:
    return BadInput("limit", f"{what} is past the limit of {_LIMIT}", "give the task a part of it as `files`")


_LIMIT = f"{limits.WORKSPACE_FILES:,} files and {limits.size_text(limits.TREE_BYTES)} for a workspace"


def stays_inside(link: str, target: bytes) -> bool:
    """Whether a link cannot lead out, whatever other such links there are.

    It may climb no higher than the top, and only at its start: after a name, `..` could follow a link.
    """
    steps = [step for step in target.split(b"/") if step not in (b"", b".")]
    climbs = steps.count(b"..")
    is_usable = 0 < len(target) < 4096 and b"\0" not in target and not target.startswith(b"/")
    return is_usable and climbs <= link.count("/") and b".." not in steps[climbs:]
