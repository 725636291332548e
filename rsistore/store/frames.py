"""The bytes of a pack. docs/format.md specifies them.

An object is a run of frames, each holding at most CHUNK bytes of it. So no object has to fit in
memory, and no frame can expand past CHUNK.
"""

import os
import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import zstandard

from rsistore.errors import Damaged
from rsistore.limits import MIB
from rsistore.records.base import Kind

CHUNK = 8 * MIB

_MAGIC = b"RSIS"
_FIELDS = struct.Struct(">4sBBB32sIII")  # magic, kind, codec, last, id, size, stored size, payload CRC
_CRC = struct.Struct(">I")
HEADER_SIZE = _FIELDS.size + _CRC.size

_PLAIN, _ZSTD = 0, 1
_WORTH_COMPRESSING = 128


class Header(NamedTuple):
    offset: int
    kind: Kind
    codec: int
    last: bool
    id: str
    size: int
    stored_size: int
    crc: int

    @property
    def end(self) -> int:
        return self.offset + HEADER_SIZE + self.stored_size


class Span(NamedTuple):
    """Where one whole object lies in a pack."""

    id: str
    kind: Kind
    start: int
    end: int


def pack_frame(kind: Kind, object_id: str, chunk: bytes, last: bool) -> bytes:
    packed = zstandard.compress(chunk, 3) if len(chunk) >= _WORTH_COMPRESSING else chunk
    codec, payload = (_ZSTD, packed) if len(packed) < len(chunk) else (_PLAIN, chunk)
    fields = _FIELDS.pack(
        _MAGIC, kind, codec, last, bytes.fromhex(object_id), len(chunk), len(payload), zlib.crc32(payload)
    )
    return fields + _CRC.pack(zlib.crc32(fields)) + payload


def read_header(fd: int, offset: int) -> Header:
    data = os.pread(fd, HEADER_SIZE, offset)
    if len(data) < HEADER_SIZE:
        raise _damage(offset, "is cut off", "cut_off")
    magic, kind, codec, last, raw_id, size, stored_size, crc = _FIELDS.unpack_from(data)
    if magic != _MAGIC or _CRC.unpack_from(data, _FIELDS.size)[0] != zlib.crc32(data[: _FIELDS.size]):
        raise _damage(offset, "has a broken header")
    if not 1 <= kind <= len(Kind) or codec > _ZSTD or last > 1 or not stored_size <= size <= CHUNK:
        raise _damage(offset, "has a type, codec or length that this version does not allow")
    return Header(offset, Kind(kind), codec, bool(last), raw_id.hex(), size, stored_size, crc)


def _read_payload(fd: int, header: Header) -> bytes:
    payload = os.pread(fd, header.stored_size, header.offset + HEADER_SIZE)
    if len(payload) < header.stored_size:
        raise _damage(header.offset, "is cut off", "cut_off")
    # A flipped bit in a zstd frame need not change what it expands to, so the id alone would miss it.
    if zlib.crc32(payload) != header.crc:
        raise _damage(header.offset, "fails its checksum")
    return payload


def read_chunk(fd: int, header: Header) -> bytes:
    chunk = _read_payload(fd, header)
    if header.codec == _ZSTD:
        try:
            # zstandard allocates whatever size a frame declares, so look before expanding.
            if zstandard.frame_content_size(chunk) != header.size:
                raise _damage(header.offset, "declares a false length")
            chunk = zstandard.decompress(chunk)
        except zstandard.ZstdError as error:
            raise _damage(header.offset, f"does not expand: {error}") from error
    if len(chunk) != header.size:
        raise _damage(header.offset, "declares a false length")
    return chunk


def headers_of(fd: int, start: int) -> Iterator[Header]:
    """The frames of the object that begins at `start`."""
    first = header = read_header(fd, start)
    yield header
    while not header.last:
        header = read_header(fd, header.end)
        if (header.id, header.kind) != (first.id, first.kind):
            raise _damage(header.offset, "interrupts another object")
        yield header


def scan(fd: int, start: int, end: int) -> Iterator[Span]:
    """The whole objects from `start` to `end`. Raises at the first one that is cut off or broken."""
    while start < end:
        for header in headers_of(fd, start):
            _read_payload(fd, header)
        yield Span(header.id, header.kind, start, header.end)
        start = header.end


def _damage(offset: int, what: str, kind: str = "pack") -> Damaged:
    return Damaged(kind, f"the pack's frame at byte {offset} {what}")
