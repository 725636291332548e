"""The bytes of a pack. docs/reference/format.md specifies them.

An object is a run of frames, each holding at most CHUNK bytes of it. So no object has to fit in
memory, and no frame can expand past CHUNK. A preface may come before the first object: a label that
tells this pack from the one that it replaced, and dictionaries.
"""

import os
import struct
import threading
import zlib
from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct

from rsistore.errors import UPGRADE_HINT, Damaged
from rsistore.limits import MIB
from rsistore.records.base import Kind
from rsistore.store.codecs import PLAIN, WITH_DICTIONARY, Compress, Dictionaries, compress_quickly

CHUNK = 8 * MIB
MAGIC = b"RSIS"

_FIELDS = struct.Struct(">4sBBB32sIII")  # magic, type, codec, last, id, size, stored size, payload CRC
_HEADER = struct.Struct(_FIELDS.format + "I")  # and the CRC of those fields
HEADER_SIZE = _HEADER.size

# The types of a preface's frames. Every other type is a Kind.
LABEL, DICTIONARY = 0xFF, 0xFE

Absence = Literal["redacted", "withheld", "lost"]

# A tombstone is an empty frame whose codec says why the blob is not there.
ABSENCES: dict[int, Absence] = {3: "redacted", 4: "withheld", 5: "lost"}
TOMBSTONES = {absence: codec for codec, absence in ABSENCES.items()}

KINDS = {int(kind): kind for kind in Kind}
_TYPES = {*KINDS, LABEL, DICTIONARY}
_LAST_CODEC = max(ABSENCES)


class Header(Struct, frozen=True, gc=False):
    offset: int
    type: int
    codec: int
    last: bool
    id: str
    size: int
    stored_size: int
    crc: int
    end: int


class Span(Struct, frozen=True, gc=False):
    """Where one whole object, or the tombstone of a blob, lies in a pack."""

    id: str
    kind: Kind
    start: int
    end: int
    absence: Absence | None = None


class Preface(Struct, frozen=True):
    label: str | None
    dictionaries: list[Header]
    end: int


def frame(frame_type: int, codec: int, last: bool, frame_id: str, size: int, payload: bytes) -> bytes:
    fields = _FIELDS.pack(
        MAGIC, frame_type, codec, last, bytes.fromhex(frame_id), size, len(payload), zlib.crc32(payload)
    )
    return b"".join((fields, zlib.crc32(fields).to_bytes(4), payload))


def pack_frame(
    kind: Kind, object_id: str, chunk: bytes, last: bool, compress: Compress = compress_quickly
) -> bytes:
    codec, payload = compress(chunk)
    return frame(kind, codec, last, object_id, len(chunk), payload)


def with_last(chunks: Iterable[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Each chunk, and whether it is the last. An empty object has one empty chunk."""
    rest = iter(chunks)
    chunk = next(rest, b"")
    for following in rest:
        yield chunk, False
        chunk = following
    yield chunk, True


def object_frames(kind: Kind, object_id: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
    """An object's frames, in a form that any pack can hold. No chunk may be longer than CHUNK."""
    return (pack_frame(kind, object_id, chunk, last) for chunk, last in with_last(chunks))


def tombstone(blob: str, absence: Absence) -> bytes:
    return frame(Kind.BLOB, TOMBSTONES[absence], True, blob, 0, b"")


def new_preface(dictionaries: Iterable[bytes] = ()) -> bytes:
    """Each dictionary is there twice, since one flipped bit in it would otherwise cost many objects."""
    label = os.urandom(32).hex()
    copies = [frame(DICTIONARY, PLAIN, True, label, len(data), data) for data in dictionaries]
    return b"".join([frame(LABEL, PLAIN, True, label, 0, b""), *copies, *copies])


_SEEKING = threading.Lock()


def _seek_and_read(fd: int, size: int, offset: int) -> bytes:
    with _SEEKING:
        os.lseek(fd, offset, os.SEEK_SET)
        return os.read(fd, size)


_read_at = getattr(os, "pread", _seek_and_read)  # Windows has none, and a reader may be there


def read_header(fd: int, offset: int) -> Header:
    data = _read_at(fd, HEADER_SIZE, offset)
    if len(data) < HEADER_SIZE:
        raise damage(offset, "is cut off", "cut_off")
    magic, frame_type, codec, last, raw_id, size, stored_size, crc, header_crc = _HEADER.unpack(data)
    if magic != MAGIC or header_crc != zlib.crc32(data[: _FIELDS.size]):
        raise damage(offset, "has a broken header")
    if frame_type not in _TYPES or codec > _LAST_CODEC:  # its checksum holds, so it was written so
        message = f"the pack's frame at byte {offset} has a type or codec of a later release"
        raise Damaged("format", message, UPGRADE_HINT)
    if frame_type not in KINDS:
        allowed = frame_type in (LABEL, DICTIONARY) and codec == PLAIN and last
    elif codec in ABSENCES:
        allowed = frame_type == Kind.BLOB and last and not size
    else:
        allowed = codec <= WITH_DICTIONARY
    if not allowed or last > 1 or not stored_size <= size <= CHUNK:
        raise damage(offset, "has a type, codec or length that this version does not allow")
    end = offset + HEADER_SIZE + stored_size
    return Header(offset, frame_type, codec, last == 1, raw_id.hex(), size, stored_size, crc, end)


def read_payload(fd: int, header: Header) -> bytes:
    payload = _read_at(fd, header.stored_size, header.offset + HEADER_SIZE)
    if len(payload) < header.stored_size:
        raise damage(header.offset, "is cut off", "cut_off")
    # A flipped bit in a zstd frame need not change what it expands to, so the id alone would miss it.
    if zlib.crc32(payload) != header.crc:
        raise damage(header.offset, "fails its checksum")
    return payload


def read_chunk(fd: int, header: Header, dictionaries: Dictionaries) -> bytes:
    payload = read_payload(fd, header)
    try:
        return dictionaries.expand(header.codec, payload, (header.size,))
    except ValueError as error:
        raise damage(header.offset, f"does not expand: {error}") from error


def read_preface(fd: int) -> Preface:
    """As much of the preface as has sound headers. `check_preface` reports what is wrong with it."""
    label, dictionaries, end = None, [], 0
    try:
        while (header := read_header(fd, end)).type == (DICTIONARY if end else LABEL):
            if end:
                dictionaries.append(header)
            else:
                label = header.id
            end = header.end
    except Damaged:
        pass
    return Preface(label, dictionaries, end)


def sound_payloads(fd: int, headers: Iterable[Header]) -> Iterator[bytes]:
    for header in headers:
        try:
            yield read_payload(fd, header)
        except Damaged:
            continue


def headers_of(fd: int, start: int) -> Iterator[Header]:
    """The frames of the object that begins at `start`."""
    first = header = read_header(fd, start)
    if first.type not in KINDS:
        raise damage(start, "belongs in the preface")
    yield header
    while not header.last:
        header = read_header(fd, header.end)
        if (header.id, header.type) != (first.id, first.type) or header.codec in ABSENCES:
            raise damage(header.offset, "interrupts another object")
        yield header


def read_span(fd: int, start: int) -> Span:
    """The object that begins at `start`, if all its frames pass their checksums."""
    for header in headers_of(fd, start):
        read_payload(fd, header)
    return span_to(start, header)


def span_to(start: int, last: Header) -> Span:
    return Span(last.id, KINDS[last.type], start, last.end, ABSENCES.get(last.codec))


def scan(fd: int, start: int, end: int) -> Iterator[Span]:
    """The whole objects from `start` to `end`. Raises at the first one that is cut off or broken."""
    start = start or check_preface(fd)
    while start < end:
        span = read_span(fd, start)
        yield span
        start = span.end


def check_preface(fd: int) -> int:
    """Returns where the first object begins."""
    preface = read_preface(fd)
    for header in (read_header(fd, 0), *preface.dictionaries) if preface.label else ():
        read_payload(fd, header)
    return preface.end


def damage(offset: int, what: str, kind: str = "pack") -> Damaged:
    return Damaged(kind, f"the pack's frame at byte {offset} {what}")
