"""A folder or an S3-compatible bucket that several people write to.

All that they agree on rests on one operation: creating a name that does not exist yet.
"""

import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from rsistore.errors import UPGRADE_HINT, BadInput, Damaged, Stopped
from rsistore.limits import MIB, size_text
from rsistore.records.base import encode
from rsistore.records.unknown_names import refuse_unknown_names
from rsistore.store.durable import create_once, replace_whole, sync_folder

if TYPE_CHECKING:
    from obstore.store import S3Store

T = TypeVar("T")

_LAYOUT = 1  # the format of the place itself; each step gives that of its entries
MARKER = "rsistore.json"
DOCUMENT_BYTES = 64 * MIB
DAMAGED_HINT = "nothing of it was accepted; push a sound copy of the store to a new place"

_TRIES = 4
_FIRST_WAIT_SECONDS = 0.1
_S3_VARIABLES = {
    "AWS_ACCESS_KEY_ID": "access_key_id",
    "AWS_SECRET_ACCESS_KEY": "secret_access_key",
    "AWS_SESSION_TOKEN": "session_token",
    "AWS_REGION": "region",
    "AWS_ENDPOINT_URL": "endpoint",
}
# obstore reads these from the process itself.
_ROLE_VARIABLES = (
    {"AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"},
    {"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"},
    {"AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"},
)


def address_of(written: str, base: Path) -> str:
    """One spelling of a place: `s3://bucket/path`, or an absolute path."""
    scheme, is_url, rest = written.strip().partition("://")
    if not is_url or scheme.lower() == "file":
        return os.path.abspath(base / os.path.expanduser(rest if is_url else written))
    if scheme.lower() != "s3" or not re.fullmatch(r"[\w.-]+(/.*)?", rest):
        hint = "give a folder or s3://bucket/path; another server than Amazon's goes in AWS_ENDPOINT_URL"
        raise BadInput("remote", f"cannot use a {scheme:.20}:// address of this form", hint)
    return f"s3://{rest.rstrip('/')}"


class _Marker(msgspec.Struct):
    format: int


class Place:
    def __init__(self, address: str, environ: Mapping[str, str]) -> None:
        from obstore.store import LocalStore

        self.address = address
        self.folder: Path | None = None if address.startswith("s3://") else Path(address).resolve()
        if self.folder and not self.folder.is_dir():
            hint = "check the path, and that its drive is mounted"
            raise Stopped("unreachable", f"the folder {address} is not there", hint)
        with self._translated():
            self._store: LocalStore | S3Store = (
                LocalStore(self.folder) if self.folder else _bucket(address, environ)
            )

    @classmethod
    def made(cls, address: str, environ: Mapping[str, str]) -> "Place":
        """A place to write to. A missing folder is made, but not its parent, which may be a missing drive."""
        if not address.startswith("s3://") and (folder := Path(address)).parent.is_dir():
            folder.mkdir(exist_ok=True)
            names = [name for name in os.listdir(folder) if not name.startswith((".", "lost+found"))]
            if names and not any(name.startswith(MARKER) for name in names):
                raise BadInput("remote", f"{address} holds other files", "give a new or empty folder")
        place = cls(address, environ)
        place.check_conditional_writes()
        return place

    def check_format(self) -> None:
        try:
            found = msgspec.json.decode(self.read(MARKER, MIB), type=_Marker).format
        except Damaged as damage:
            if damage.kind != "missing":
                raise
            return
        except (msgspec.MsgspecError, ValueError, RecursionError) as error:
            raise Damaged(
                "malformed", f"{MARKER} at {self.address} is malformed: {error}", DAMAGED_HINT
            ) from error
        if found > _LAYOUT:
            raise Damaged("format", f"{self.address} has format {found}, not {_LAYOUT}", UPGRADE_HINT)

    def check_conditional_writes(self) -> None:
        """Some servers take the request and ignore its condition. There, everyone would win a race."""
        marker = encode({"format": _LAYOUT})
        if not self.create(MARKER, marker):
            self.check_format()
        elif self.create(MARKER, marker):
            message = f"{self.address} ignores conditional writes (If-None-Match), so races would go unseen"
            raise Stopped("remote", message, "use a server that honours them, or a folder")

    def create(self, name: str, data: bytes) -> bool:
        """All or nothing. False if the name was taken, perhaps by an own try whose answer was lost."""
        from obstore.exceptions import AlreadyExistsError, GenericError

        with self._translated():
            if self.folder:
                return create_once(self._made_way(self.folder, name), data, 0o666)
            # A server may hang up after it turns a write down, and obstore does not resend a conditional one.
            for tries_left in reversed(range(_TRIES)):
                try:
                    self._store.put(self._inside(name), data, mode="create", use_multipart=False)
                    break
                except AlreadyExistsError:
                    # obstore says this of a 409 too, which means that another write is under way.
                    if self.size(name) is not None:
                        return False
                    if not tries_left:
                        message = f"{self.address} keeps answering that another write to {name} is under way"
                        raise Stopped("unreachable", message, "run the command again") from None
                    time.sleep(_FIRST_WAIT_SECONDS * 2 ** (_TRIES - 1 - tries_left))
                except GenericError:
                    if not tries_left:
                        raise
        return True

    def replace(self, name: str, data: bytes) -> None:
        with self._translated():
            if self.folder:
                replace_whole(self._made_way(self.folder, name), data)
            else:
                self._store.put(name, data, use_multipart=False)

    def delete(self, name: str) -> None:
        if self.size(name) is not None:
            with self._translated():
                self._store.delete(self._inside(name))

    def size(self, name: str) -> int | None:
        with self._translated():
            try:
                return self._store.head(self._inside(name))["size"]
            except FileNotFoundError:
                return None

    def read(self, name: str, limit: int) -> bytes:
        """Stops at `limit`, whatever length the server claims."""
        data = bytearray()
        with self._translated():
            try:
                pieces = self._store.get(self._inside(name)).stream(MIB)
            except FileNotFoundError:
                raise Damaged("missing", f"{self.address} lacks {name}", DAMAGED_HINT) from None
            for piece in pieces:
                data += piece
                if len(data) > limit:
                    message = f"{name} at {self.address} is longer than {size_text(limit)}"
                    raise Damaged("too_large", message, DAMAGED_HINT)
        return bytes(data)

    def document(self, log: str, number: int, document_type: type[T]) -> T:
        data = self.read(numbered(log, number), DOCUMENT_BYTES)
        try:
            return msgspec.json.decode(data, type=document_type)
        except (msgspec.MsgspecError, ValueError, RecursionError) as error:
            where = f"{numbered(log, number)} at {self.address}"
            refuse_unknown_names(data, document_type, f"{where}: {error}")
            raise Damaged("malformed", f"{where} is malformed: {error}", DAMAGED_HINT) from error

    def numbers(self, log: str) -> list[int]:
        """Those of a log's documents, in order."""
        with self._translated():
            listed = self._store.list_with_delimiter(self._inside(log))["objects"]
        matches = (re.fullmatch(rf"{log}/([0-9]{{12}})\.json", found["path"]) for found in listed)
        return sorted(int(match[1]) for match in matches if match)

    def _inside(self, name: str) -> str:
        if self.folder:
            path = self.folder / name
            if os.path.realpath(path) != str(path) or (
                path.exists() and not (path.is_file() or path.is_dir())
            ):
                raise Damaged("unsafe_path", f"{name} at {self.address} is a link or a device", DAMAGED_HINT)
        return name

    def _made_way(self, folder: Path, name: str) -> Path:
        """Where to write a file ourselves: obstore would give it its name before it is synced."""
        path = folder / self._inside(name)
        path.parent.mkdir(exist_ok=True)
        sync_folder(folder)
        return path

    @contextmanager
    def _translated(self) -> Iterator[None]:
        from obstore.exceptions import BaseError

        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            cause = " ".join(str(error).partition("\n\nDebug source")[0].split())
            if code := re.search(r"<Code>(\w+)</Code>", cause):
                cause = f"the server answers {code[1]}"
            hint = "check that you may read and write there"
            if not self.folder:
                hint = (
                    "check the bucket's name, the network, AWS_ENDPOINT_URL, AWS_REGION and your credentials"
                )
            raise Stopped("unreachable", f"cannot use {self.address}: {cause:.300}", hint) from error


def numbered(log: str, number: int) -> str:
    return f"{log}/{number:012d}.json"


def _bucket(address: str, environ: Mapping[str, str]) -> "S3Store":
    """Without credentials the library would ask the instance's metadata service, so that takes a yes."""
    from obstore.store import S3Store

    config: Any = {key: environ[name] for name, key in _S3_VARIABLES.items() if environ.get(name)}
    if not (
        {"access_key_id", "secret_access_key"} <= config.keys()
        or any(names <= os.environ.keys() for names in _ROLE_VARIABLES)
        or os.environ.get("AWS_SKIP_SIGNATURE") == "true"
        or environ.get("AWS_EC2_METADATA_DISABLED") == "false"
    ):
        hint = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; docs/guides/sharing.md has the other ways"
        raise Stopped("unreachable", f"there are no credentials for {address}", hint)
    bucket, _, prefix = address.removeprefix("s3://").partition("/")
    endpoint = environ.get("AWS_ENDPOINT_URL_S3") or config.get("endpoint", "")
    return S3Store(
        bucket,
        prefix=prefix or None,
        config=config,
        client_options={"allow_http": endpoint.startswith("http://"), "timeout": timedelta(minutes=3)},
        retry_config={"max_retries": _TRIES, "retry_timeout": timedelta(seconds=30)},
    )
