"""Whether a stored tree is what it says, and would stay inside the folder that it is written to."""

import os
from collections.abc import Callable

from rsistore.errors import Damaged
from rsistore.limits import TREE_BYTES, TREE_FILES, size_text
from rsistore.records.base import Kind
from rsistore.records.snapshots import Tree
from rsistore.store.objects import Store

# Linux allows no more of either.
_PATH_BYTES = 4096
_LINKS_FOLLOWED = 40


def check_tree(store: Store, tree: Tree, size_of: Callable[[str], int]) -> None:
    if unsafe := [path for path in tree.files if len(path) > _PATH_BYTES] or tree.unsafe_paths():
        raise Damaged("unsafe_path", f"a tree holds the unsafe path {unsafe[0]!r:.200}")
    for part in tree.parts or ():
        is_plain = store.absence(part) or (
            store.kind_of(part) == Kind.TREE and not store.get(part, Tree).parts
        )
        if tree.files or not is_plain:
            raise Damaged("malformed", "a workspace must be made of plain trees, and of nothing else")
    links = {}
    for path, file in tree.files.items():
        if store.kind_of(file.blob) != Kind.BLOB:
            raise Damaged("malformed", f"the content of {path!r} is not a blob")
        if store.absence(file.blob):
            continue
        if (size := size_of(file.blob)) != file.size:
            raise Damaged("malformed", f"a tree gives {path!r} {file.size:,} bytes, and it has {size:,}")
        if file.mode == "link":
            target = store.read(file.blob) if size <= _PATH_BYTES else b""
            if not target or b"\0" in target:
                raise Damaged("unsafe_path", f"the link {path!r} holds no usable path")
            links[path] = os.fsdecode(target)
    for path in links:
        if leads_out(path, links):
            raise Damaged("unsafe_path", f"the link {path!r} points outside its tree")


def check_harness_size(tree: Tree) -> None:
    """One blob can stand for many files, so a small pack can hold a tree that would fill a disk."""
    if tree.parts:
        raise Damaged("malformed", "a commit's harness is a workspace")
    if len(tree.files) > TREE_FILES or tree.size > TREE_BYTES:
        limit = f"{TREE_FILES:,} files and {size_text(TREE_BYTES)}"
        raise Damaged("too_large", f"a commit's harness is past the limit of {limit}")


def leads_out(path: str, links: dict[str, str]) -> bool:
    """Follows the tree's links as the system would: `a/..` is not `.` when `a` is a link."""
    at: list[str] = []
    ahead, followed = path.split("/")[::-1], 0
    while ahead and followed <= _LINKS_FOLLOWED:
        part = ahead.pop()
        if part == "..":
            if not at:
                return True
            at.pop()
        elif part not in ("", "."):
            if (target := links.get("/".join([*at, part]))) is None:
                at.append(part)
            elif target.startswith("/"):
                return True
            else:
                ahead += target.split("/")[::-1]
                followed += 1
    return False
