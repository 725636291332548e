"""Folders into trees, and trees back into folders."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Protocol

from rsistore.errors import BadInput, Damaged
from rsistore.records.base import Kind, R, object_id
from rsistore.records.snapshots import File, Tree
from rsistore.store import stamps
from rsistore.store.files import file_chunks, file_frames, hash_chunks, hash_file
from rsistore.store.folders import Found, escapes
from rsistore.store.frames import pack_frame
from rsistore.store.objects import Store
from rsistore.store.parallel import in_order
from rsistore.store.secrets import Secrets


class ObjectSource(Protocol):
    """Somewhere to read objects. What it gives has been checked against its id."""

    def get(self, object_id: str, record_type: type[R]) -> R: ...
    def read(self, object_id: str) -> bytes: ...
    def stream(self, object_id: str) -> Iterator[bytes]: ...


def hash_tree(files: Mapping[str, Found], store: Store | None = None) -> Tree:
    """The tree that these files would make. Nothing is stored.

    With `store`, a file is not read if it is untouched since `store_work` saw it.
    """

    def describe(name: str) -> tuple[str, File]:
        found = files[name]
        if found.mode == "link":
            target = os.fsencode(os.readlink(found.location))
            return name, File(object_id(Kind.BLOB, target), "link", len(target))
        blob, size = hash_file(found.location)
        return name, File(blob, found.mode, size)

    described = stamps.unchanged_files(store, files) if store else {}
    if len(described) < len(files):
        unknown = [name for name in files if name not in described]
        described.update(in_order(describe, unknown, lambda name: files[name].size))
    return _tree(described)


def store_tree(store: Store, files: Mapping[str, Found], secrets: Secrets) -> str:
    return store.put(_store_files(store, files, secrets, {}))


def store_work(store: Store, files: Mapping[str, Found], secrets: Secrets) -> tuple[str, Tree]:
    """For the work folder: the status of its files is kept, and an untouched one is not read again."""
    settled = stamps.settled_stamps(files)
    tree = _store_files(store, files, secrets, stamps.unchanged_files(store, files))
    tree_id = store.put(tree)
    stamps.remember(store, tree_id, settled)
    return tree_id, tree


def _store_files(
    store: Store, files: Mapping[str, Found], secrets: Secrets, described: dict[str, File]
) -> Tree:
    unknown = [name for name in files if name not in described]
    prepared = in_order(
        lambda name: _prepare(store, files[name], secrets), unknown, lambda name: files[name].size
    )
    with closing(prepared):
        for name, (blob, size, packed) in zip(unknown, prepared, strict=True):
            found = files[name]
            if store.absence(blob) == "redacted":
                hint = "change the file, or leave it out"
                raise BadInput("redacted", f"{found.location} holds what was redacted from this store", hint)
            if store.wants(blob):
                store.append(Kind.BLOB, blob, packed or file_frames(found.location, blob))
            described[name] = File(blob, found.mode, size)
    secrets.guard("a file's name")("\n".join(files).encode())
    return _tree(described)


def _tree(files: dict[str, File]) -> Tree:
    """The encoder would sort the names too, but is very slow on ones that are nearly in order."""
    return Tree({name: files[name] for name in sorted(files)})


def _prepare(store: Store, found: Found, secrets: Secrets) -> tuple[str, int, list[bytes] | None]:
    """A file's id and size, and its frame if it is new and fits in one."""
    guard = secrets.guard(found.location)
    if found.mode == "link":
        data = os.fsencode(os.readlink(found.location))
    else:
        chunks = file_chunks(found.location)
        data = next(chunks, b"")
        if following := next(chunks, b""):
            return *hash_chunks(chain((data, following), chunks), guard), None
    blob, size = hash_chunks((data,), guard)
    return blob, size, [pack_frame(Kind.BLOB, blob, data, last=True)] if store.wants(blob) else None


def check_out(store: ObjectSource, tree: Tree, folder: Path, paths: Iterable[str] | None = None) -> None:
    """Write the tree's files (or only `paths`) below `folder`, replacing files of the same name."""
    if unsafe := tree.unsafe_paths():
        raise Damaged("unsafe_path", f"a tree holds the unsafe path {unsafe[0]!r}")
    folder.mkdir(parents=True, exist_ok=True)
    sound_parents = {""}
    for name in tree.files if paths is None else paths:
        file, path = tree.files[name], folder / name
        if (parent := name.rpartition("/")[0]) not in sound_parents:
            if not path.parent.resolve().is_relative_to(folder.resolve()):
                raise BadInput("file", f"{path.parent} is a link that leaves {folder}", "move it away")
            path.parent.mkdir(parents=True, exist_ok=True)
            sound_parents.add(parent)
        path.unlink(missing_ok=True)
        if file.mode == "link":
            target = os.fsdecode(store.read(file.blob))
            if escapes(name, target):
                raise Damaged("unsafe_path", f"the link {name!r} points outside its tree")
            path.symlink_to(target)
            sound_parents = {""}  # any of them may now lead elsewhere
            continue
        permissions = 0o777 if file.mode == "executable" else 0o666
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, permissions), "wb") as written:
            written.writelines(store.stream(file.blob))
