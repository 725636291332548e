"""Folders into trees, and trees back into folders."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Protocol

from rsistore.errors import BadInput, Damaged
from rsistore.records.base import Kind, R, object_id
from rsistore.records.snapshots import File, Tree
from rsistore.store.folders import Found, escapes
from rsistore.store.objects import Store, hash_file
from rsistore.store.secrets import Secrets


class Source(Protocol):
    """Somewhere to read objects. What it gives has been checked against its id."""

    def get(self, object_id: str, record_type: type[R]) -> R: ...
    def read(self, object_id: str) -> bytes: ...
    def stream(self, object_id: str) -> Iterator[bytes]: ...


def hash_tree(files: Mapping[str, Found]) -> Tree:
    """The tree that these files would make. Nothing is stored."""
    described = {}
    for name, found in files.items():
        if found.mode == "link":
            target = os.fsencode(os.readlink(found.path))
            blob, size = object_id(Kind.BLOB, target), len(target)
        else:
            blob, size = hash_file(found.path)
        described[name] = File(blob, found.mode, size)
    return Tree(described)


def store_tree(store: Store, files: Mapping[str, Found], secrets: Secrets) -> str:
    described = {}
    for name, found in files.items():
        if found.mode == "link":
            target = os.fsencode(os.readlink(found.path))
            blob, size = store.put_bytes(target), len(target)
        else:
            blob, size = store.put_file(found.path, secrets.guard(str(found.path)))
        described[name] = File(blob, found.mode, size)
    secrets.guard("a file's name")("\n".join(files).encode())
    return store.put(Tree(described))


def check_out(store: Source, tree: Tree, folder: Path, paths: Iterable[str] | None = None) -> None:
    """Write the tree's files (or only `paths`) below `folder`, replacing files of the same name."""
    if unsafe := tree.unsafe_paths():
        raise Damaged("unsafe_path", f"a tree holds the unsafe path {unsafe[0]!r}")
    folder.mkdir(parents=True, exist_ok=True)
    real_folder = folder.resolve()
    for name in tree.files if paths is None else paths:
        file, path = tree.files[name], folder / name
        if not path.parent.resolve().is_relative_to(real_folder):
            raise BadInput("file", f"{path.parent} is a link that leaves {folder}", "move it away")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if file.mode == "link":
            target = os.fsdecode(store.read(file.blob))
            if escapes(name, target):
                raise Damaged("unsafe_path", f"the link {name!r} points outside its tree")
            path.symlink_to(target)
            continue
        permissions = 0o777 if file.mode == "executable" else 0o666
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, permissions), "wb") as written:
            written.writelines(store.stream(file.blob))


def remove_folder(folder: Path) -> None:
    """Delete a scratch folder, even if what ran in it took away its own permissions."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.is_dir() and not folder.is_symlink():
        folder.chmod(0o700)
        for parent, children, _ in os.walk(folder):
            for child in (Path(parent, name) for name in children):
                if not child.is_symlink() and child.owner() == folder.owner():
                    child.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)
