"""Files into and out of a container. What comes out was written by the harness, and is not trusted."""

import contextlib
import posixpath
import shutil
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from tempfile import SpooledTemporaryFile

import docker

from rsistore import limits
from rsistore.sandboxes.docker.containers import Container
from rsistore.store.folders import escapes

_HEADER_BYTES = 2048  # what a member may add to an archive, with a long name


class TooLarge(Exception):
    """What was asked for passes the limits of an output folder."""


class TarUpload(contextlib.AbstractContextManager["TarUpload"]):
    """Files that go into a container in one request. Places are absolute paths in it."""

    def __init__(self) -> None:
        self._stack = contextlib.ExitStack()
        self._file = self._stack.enter_context(_spool())
        self._archive = self._stack.enter_context(tarfile.TarFile(fileobj=self._file, mode="w"))

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def add_empty_folder(self, place: str) -> None:
        member = tarfile.TarInfo(place.lstrip("/"))
        member.type, member.mode = tarfile.DIRTYPE, 0o777
        self._archive.addfile(member)

    def add_contents(
        self, folder: Path, place: str, *, writable: bool = False, omit: Callable[[Path], bool] | None = None
    ) -> None:
        """The files are root's. Any user may read them and, if `writable`, change them."""
        lead = place.strip("/")

        def prepared(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
            if omit and omit(folder / posixpath.relpath(member.name, lead or ".")):
                return None
            member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
            member.mode = (0o777 if member.mode & 0o100 else 0o666) & (0o777 if writable else 0o755)
            return member

        for child in sorted(folder.iterdir()):
            self._archive.add(child, posixpath.join(lead, child.name), filter=prepared)

    def add_from(self, container: Container, place: str) -> bool:
        """Takes a file or a folder from another container, to the same place. Says if there was one."""
        parent = posixpath.dirname(place.strip("/"))
        with _fetched(container, place) as (archive, members):
            for member in members:
                if member.issym() and escapes(member.name.partition("/")[2], member.linkname):
                    continue
                copy = tarfile.TarInfo(posixpath.join(parent, member.name))
                copy.mode, copy.mtime = member.mode & 0o777, member.mtime
                if member.isfile():
                    copy.size = member.size
                    self._archive.addfile(copy, archive.extractfile(member))
                elif member.isdir() or member.islnk() or (member.issym() and "/" in member.name):
                    copy.type = member.type
                    copy.linkname = posixpath.join(parent * member.islnk(), member.linkname)
                    self._archive.addfile(copy)
            return bool(members)

    def deliver(self, container: Container) -> None:
        self._archive.close()
        self._file.seek(0)
        container.api.put_archive(container.id, "/", iter(lambda: self._file.read(limits.MIB), b""))


def download(container: Container, place: str, folder: Path) -> None:
    """Writes the regular files below `place` into `folder`."""
    with _fetched(container, place) as (archive, members):
        for member in members:
            inside = PurePosixPath(member.name).parts[1:]
            if member.isfile() and inside and (content := archive.extractfile(member)):
                path = folder.joinpath(*inside)
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as file:
                    shutil.copyfileobj(content, file)


@contextlib.contextmanager
def _fetched(container: Container, place: str) -> Iterator[tuple[tarfile.TarFile, list[tarfile.TarInfo]]]:
    """Names begin with the last part of `place`. What does not exist has no members."""
    with _spool() as file:
        with contextlib.suppress(docker.errors.NotFound):
            for chunk in container.api.get_archive(container.id, place)[0]:
                file.write(chunk)
                if file.tell() > limits.OUTPUT_FOLDER_BYTES + limits.OUTPUT_FOLDER_FILES * _HEADER_BYTES:
                    raise TooLarge
        if not file.tell():
            container.api.inspect_container(container.id)  # raises if it is the container that is gone
            file.write(bytes(tarfile.RECORDSIZE))
        file.seek(0)
        with tarfile.TarFile(fileobj=file) as archive:
            members = []
            for member in archive:
                if ".." not in PurePosixPath(member.name).parts:
                    members.append(member)
                if len(members) > limits.OUTPUT_FOLDER_FILES:
                    raise TooLarge
            yield archive, members


def _spool() -> "SpooledTemporaryFile[bytes]":
    return SpooledTemporaryFile(8 * limits.MIB)
